"""Split handwritten digits into strokes, and draw them in parts.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from fastnmf import NMF

model = NMF(16, random_state=0).fit(load_digits().data)

figure, panels = plt.subplots(2, 8, figsize=(8, 2.2), layout="constrained")
for axes, component in zip(panels.flat, model.components_, strict=True):
    axes.imshow(component.reshape(8, 8), cmap="gray_r")
    axes.set(xticks=[], yticks=[])
figure.savefig("parts.png")
print(f"Drew {model.n_components_} components, found in {model.n_iter_} iterations.")
