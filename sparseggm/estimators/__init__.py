"""The scikit-learn estimators: they validate, call the layers below, and name the results."""
