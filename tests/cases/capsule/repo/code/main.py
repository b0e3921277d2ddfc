import json

from model import accuracy, load

with open("../results/scores.json", "w") as file:
    json.dump({"accuracy": accuracy(load("/data/points.csv"))}, file)
