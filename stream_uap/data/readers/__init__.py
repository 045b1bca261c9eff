"""One reader for each family of formats. Each gives a `Source`, and `opening` chooses among them."""
