from model import accuracy, fit, load, split

train, test = split(load("data.csv"))
weights = fit(train)
print(f"test accuracy: {accuracy(weights, test):.4f}")
