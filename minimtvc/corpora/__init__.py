"""Each public corpus, as it is downloaded, to a dataset folder. `minimtvc.prepare` does it."""
