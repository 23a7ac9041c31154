"""dslim/bert-base-NER's logits for each word of WikiGold."""

import numpy as np
import torch

MODEL = "dslim/bert-base-NER"


def make(data, corpus):
    (classes, logits_of), tagged = tagger(), sentences(corpus)
    np.savez_compressed(
        data / "outputs/wikigold_ner.npz",
        logits=np.concatenate([logits_of(words) for words, _ in tagged]),
        labels=[classes.index(tag) for _, tags in tagged for tag in tags],
        offsets=np.cumsum([0, *(len(words) for words, _ in tagged)]),
        classes=classes,
    )


def sentences(corpus):
    """Each sentence's words and BIO tags. The source starts an entity with I unless it follows one of its type."""
    found = []
    for block in corpus.read_text(encoding="utf-8").split("\n\n"):
        if rows := [line.rsplit(" ", 1) for line in block.split("\n") if line and not line.startswith("-DOCSTART-")]:
            words, tags = zip(*rows, strict=True)
            pairs = zip(("O", *tags), tags, strict=False)
            bio = [tag if tag == "O" or tag[1:] == last[1:] else f"B{tag[1:]}" for last, tag in pairs]
            found.append((list(words), bio))
    return found


def tagger():
    """The model's classes, and a function from words to the logits of each one's first piece."""
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    tokenizer, net = AutoTokenizer.from_pretrained(MODEL), AutoModelForTokenClassification.from_pretrained(MODEL)

    @torch.no_grad()
    def logits_of(words):
        # A word of control characters alone would have no piece.
        words = [word if tokenizer.tokenize(word) else tokenizer.unk_token for word in words]
        pieces = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        return net(**pieces).logits[0, [pieces.word_ids().index(at) for at in range(len(words))]].numpy()

    return [net.config.id2label[at] for at in range(net.config.num_labels)], logits_of
