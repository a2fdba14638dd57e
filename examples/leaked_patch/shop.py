def tax_rate():
    return 0.2


def total(net):
    return round(net * (1 + tax_rate()), 2)
