"""What a paper is asked after the network: which edges are real, would they replicate, and do groups differ."""
