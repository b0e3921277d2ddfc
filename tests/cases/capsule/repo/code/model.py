import csv


def load(path):
    with open(path) as file:
        return [(float(row["x"]), int(row["label"])) for row in csv.DictReader(file)]


def accuracy(rows, cut=0.5):
    return sum((x > cut) == label for x, label in rows) / len(rows)
