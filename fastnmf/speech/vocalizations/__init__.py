"""Classification of whole clips by NMF activation features and MFCC functionals."""
