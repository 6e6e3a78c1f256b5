"""The linear n-gram term that is added to a network's logits: its features, its SVM and its scorer."""
