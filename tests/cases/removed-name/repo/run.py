from collections import Mapping

from model import accuracy, load

match {"accuracy": accuracy(load("data.csv"))}:
    case Mapping() as scores:
        print(scores)
