"""From raw text to triples: finding the entities, and relating each pair of them."""
