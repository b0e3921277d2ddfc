from model import accuracy, load

print("test accuracy:", accuracy(load("prepared.csv"), float(open("model.ckpt").read())))
