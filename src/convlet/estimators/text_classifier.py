"""`TextClassifier`."""

from convlet.estimators.classifier import Classifier


class TextClassifier(Classifier):
    """Labels texts with a small convolutional network. A setting left at None takes the model's own default,
    and one that the model does not have is an error.

    Parameters
    ----------
    model : str
        "auto", "kim-rand", "kim-static", "kim-non-static", "kim-multichannel", "dcnn" or "rcnn", or a baseline: "bow",
        "ngrams", "nbow", "deep-bow", "tdnn", "max-tdnn", "lenet", "rnn", "gru", "lstm", "recursive" or "rntn".
    vectors : str, path or list
        The word vectors to start from: "default", "random", a word2vec, GloVe or .vec file, "spacy:NAME" or "hf:NAME".
        A list, or names with + between them, are joined.
    epochs : int
        The most passes over the rows, or the exact number if none are held out.
    validation_fraction : float
        The share of rows to hold out, for choosing when to stop. By default a tenth, up to 5,000 rows, and none of
        fewer than about 100. `auto` trains on them too once they have chosen.
    class_weight : "balanced" or dict
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        One seed, thread count and machine give one model.
    n_jobs : int
        The most threads to use, in `fit` and in prediction. By default all cores.
    device : "cpu", "cuda" or one GPU such as "cuda:1"
        Where to train. Prediction is always on the CPU.
    warm_start : bool
        Whether `fit` goes on from the fitted or loaded model, keeping its words and labels and adding any new ones.
    teacher : str or path
        A Hugging Face model to learn from: a sentence encoder, a plain encoder, or a classifier for these labels.
    copies : int
        How many altered copies of the texts the teacher labels. By default 20 of each, up to 100,000 in all.
    dimensions : int
        The size of random word vectors, or what to reduce pretrained ones to.
    vector_length : float
        The length that pretrained vectors are scaled to.
    max_words : int
        How many of the commonest words get a vector of their own. The rest count as unseen.
    unknown : "random" or "zero"
        How a training word starts if the pretrained vectors lack it.
    tokens : "words", "characters" or "spaces"
        With "spaces" the tokens are your own: each text is split only at spaces, or is a list of strings.
    phrases : "equal", "by-length" or "none"
        How much each labelled phrase counts, if the texts are bracketed trees.
    widths : sequence of int
        The filters' widths, in tokens: side by side in "auto" and Kim's models, and otherwise one for each layer.
    maps : int or sequence of int
        Filters of each width.
    convolution : "narrow", "same" or "wide"
    activation : "relu", "tanh", "identity", "sigmoid", "cube" or "tanh-cube"
    pooling : "max", "average", "sum", "k-max", "local", "local-average" or "p-norm"
    k : int
        How many values k-max and local pooling leave of each map.
    pool_size : int
        The tokens in each window of local pooling.
    power : float
        The p of p-norm pooling.
    hidden : int or sequence of int
        The size of each hidden or recurrent layer.
    context : int
        The size of the left and right contexts of "rcnn".
    input_dropout : float
        The share of each word vector that is dropped in training, before the convolution.
    dropout : float
        The share of the sentence vector that is dropped in training.
    max_norm : float
        The greatest length of each class's output weights, or 0 for no limit.
    l2 : float
        Adds this times half the squared weights to the loss.
    weight_decay : float
        Each step shrinks all weights but the word vectors by this times the learning rate, as in AdamW.
    optimiser : "adam", "adadelta", "adagrad" or "sgd"
    learning_rate : float
    word_rate : float
        Multiplies the learning rate of the word vectors. 0 freezes them.
    decay : bool
        Whether the learning rate falls in a line to 0.
    batch_size : int
    stopping : "best" or "adaptive"
        "best" runs every epoch and keeps the one with the best held-out score. "adaptive" stops when the held-out
        loss clearly rises, then finishes on all rows with a falling learning rate.
    adversarial : float
        How far each word vector is moved against the model for a second pass over each batch, or 0 for no such pass.
    ngrams : bool
        Whether to add a linear term over words, pairs of words and runs of letters.

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, which is the order of the columns of `predict_proba`.
    held_out_score_ : float or None
        Accuracy on the held-out rows, or micro-F1 with several labels per text.
    n_iter_ : int
        The epochs behind the kept weights.
    """
