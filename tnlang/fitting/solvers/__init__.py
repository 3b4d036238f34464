"""Ways to improve the arrays of one network. `driver.py` chooses among them."""
