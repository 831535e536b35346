"""Dense, sparse and block-banded linear algebra."""
