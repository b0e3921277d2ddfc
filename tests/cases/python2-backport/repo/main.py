from builtins import range

right = [(n >= 10) == (n >= 15) for n in range(20)]
print "accuracy:", sum(right) / float(len(right))
