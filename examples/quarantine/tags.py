def label(tags):
    return ", ".join(set(tags))
