"""Choose the penalty: paths, criteria, resampling and the search that joins them."""
