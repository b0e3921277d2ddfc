"""Small studies that rules cannot mend, for the stand-ins and for the real models."""

from helpers import CLASSIFIER, POINTS

LOADER = """import csv

def load(path):
    rows = list(csv.DictReader(open(path)))
    label = int(rows[0]["label"])
    return [(float(row["x"]), label) for row in rows]
"""
ONE_LABEL = {
    "points.csv": POINTS,
    "loader.py": LOADER,
    "run.py": 'from loader import load\nrows = load("points.csv")\n'
    'print("accuracy:", sum((x > 0.5) == label for x, label in rows) / len(rows))\n',
}
FOLDS = """import csv, json, sys
fold = int(sys.argv[1])
rows = list(csv.DictReader(open("points.csv")))[fold::2]
json.dump([(float(row["x"]) > 0.5) == int(row["label"]) for row in rows], open(f"fold{fold}.json", "w"))
"""
NO_COLLECTOR = {
    "points.csv": POINTS,
    "fold.py": FOLDS,
    "README.md": "Each fold writes which rows were right:\n```\npython fold.py 0\npython fold.py 1\n```\n",
}
TRAINER = CLASSIFIER.replace("right =", "LR = 1e-3\ncut = 0\nfor _ in range(5000):\n    cut += LR\nright =").replace(
    "x > 0.5", "x > cut"
)
WRONG_RATE = {"points.csv": POINTS, "run.py": TRAINER}
PAPER = """# Cutter: one threshold is enough

We propose Cutter. We train for 5000 steps with a learning rate of 1e-4.

Table 1: Test results.

| Method | Accuracy (%) |
|---|---|
| Chance | 50.0 |
| Cutter | 75.0 |
"""
