def total(prices):
    return prices[0] + sum(prices[1:])
