from __future__ import division, print_function

import numpy as np
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.externals import joblib
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale


def leave_one_out(model, X, y):
    guesses = np.zeros(len(y), dtype=np.int)
    for train, test in LeaveOneOut().split(X):
        guesses[test] = model.fit(X[train], y[train]).predict(X[test])
    return guesses


X, y = load_wine(return_X_y=True)
X = X.astype(np.float)
print("%d wines, %d measurements each" % X.shape)

studies = [
    ("LDA", LinearDiscriminantAnalysis(), X),
    ("QDA", QuadraticDiscriminantAnalysis(), X),
    ("1NN", KNeighborsClassifier(n_neighbors=1), scale(X)),
]
for name, model, features in studies:
    guesses = leave_one_out(model, features, y)
    print("%s leave-one-out accuracy: %.4f" % (name, np.mean(guesses == y)))
    joblib.dump(guesses, "predictions/%s.pkl" % name)
