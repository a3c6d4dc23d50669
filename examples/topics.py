"""Find topics in a sparse matrix of words. The documents are the docstrings of `scipy.stats`."""

import scipy.stats
from sklearn.feature_extraction.text import TfidfVectorizer

from fastnmf import NMF

documents = [getattr(scipy.stats, name).__doc__ or "" for name in scipy.stats.__all__]
vectorizer = TfidfVectorizer(stop_words="english", token_pattern=r"\b[a-z]{4,}\b", min_df=5, max_df=0.3)
X = vectorizer.fit_transform(documents)

model = NMF(6, beta_loss="kullback-leibler", random_state=0).fit(X)
words = vectorizer.get_feature_names_out()
for topic in model.components_:
    print(", ".join(words[topic.argsort()[:-8:-1]]))
