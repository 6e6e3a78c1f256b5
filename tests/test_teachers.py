"""Distillation, from tiny transformers that the tests make."""

import json
import os
import shutil
from pathlib import Path, PureWindowsPath

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from conftest import BAD, GOOD, SMALL, THINGS, delimited, forbid_training, quick, tickets
from containers import put
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from convlet import PairRegressor, SettingError, TextClassifier, TextRegressor, load
from convlet.distillation import pretrained
from convlet.distillation.copies import altered_copies
from convlet.distillation.integer_layers import IntegerLinear
from convlet.distillation.labels import matched_outputs
from convlet.distillation.source import ModelFiles
from convlet.distillation.teachers import FineTunedTeacher, LabelledRows, SentenceEncoderTeacher, Teacher, teacher_for
from convlet.distillation.transformer import Transformer
from convlet.errors import ConvletWarning
from convlet.tasks import Regression, SingleLabel
from convlet.training.library_threads import library_threads

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *GOOD, *BAD, *THINGS, "the", "was"]


def rows(good, bad):
    actual = [(f"the {thing} was {word}", "pos" if word in good else "neg") for thing in THINGS for word in good + bad]
    return tuple(map(list, zip(*actual, strict=True)))


TRAIN, DEV, UNLABELLED = (
    rows(GOOD[:2], BAD[:2]),
    rows(GOOD[2:], BAD[2:]),
    [f"{word} {t}" for word in GOOD + BAD for t in THINGS],
)


def tokeniser(**options):
    return transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)}, **options)


def add_modules(folder, pooling="mean", more=(), **options):
    """Makes a sentence encoder of the model in `folder`."""
    parts = [modules.Transformer(str(folder)), modules.Pooling(16, pooling), *more]
    SentenceTransformer(modules=parts, device="cpu", **options).save(str(folder), create_model_card=False)
    return folder


def make_teacher(folder, kind, knows=1):
    """One attention layer that averages the tokens, of which the first axis says how good each is."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=len(WORDS), id2label={0: "POSITIVE", 1: "NEGATIVE"}, **sizes)
    model = transformers.BertForSequenceClassification(config).requires_grad_(False)
    model.bert.embeddings.word_embeddings.weight[:, 0] = torch.tensor(
        [knows * ((w in GOOD) - (w in BAD)) for w in WORDS]
    )
    model.bert.embeddings.position_embeddings.weight[:, 0] = model.bert.embeddings.token_type_embeddings.weight[
        :, 0
    ] = 0
    attention = model.bert.encoder.layer[0].attention
    for layer in attention.self.value, attention.output.dense, model.bert.pooler.dense:
        layer.weight[0, 0] = 2
    model.classifier.weight[:, 0] = torch.tensor([3, -3])
    (model if kind == "classifier" else model.bert).save_pretrained(folder)
    tokeniser().save_pretrained(folder)
    return add_modules(folder) if kind == "sentence encoder" else folder


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["classifier", "sentence encoder", "an encoder"])
def test_each_kind_teaches_on_cuda(tmp_path, kind):
    model = quick(teacher=make_teacher(tmp_path, kind), copies=200, device="cuda")
    assert model.fit(*TRAIN, dev=DEV, unlabelled=UNLABELLED).score(*DEV) > 0.9


def test_the_student_of_a_classifier_gets_wider_filters_and_its_word_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr("convlet.distillation.teachers._WORD_DIMENSIONS", 8)
    monkeypatch.setattr("convlet.distillation.student.is_better", lambda *_: True)
    model = TextClassifier(teacher=make_teacher(tmp_path / "t", "classifier"), copies=50, maps=8, random_state=0)
    model.fit(*TRAIN, dev=DEV).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    recipe = loaded.model_.network.recipe
    assert (recipe.widths, recipe.dimensions, loaded.widths, loaded.vectors) == ((1, 2, 3, 4, 5), 128 + 8, None, None)
    good, bad = (loaded.model_.vocabulary.pieces.vectors_of(words)[:, 128] for words in (GOOD, BAD))
    assert (np.outer(good, bad) < 0).all()
    assert loaded.predict_proba(DEV[0]).tolist() == model.predict_proba(DEV[0]).tolist()
    assert loaded.set_params(warm_start=True).fit(*TRAIN).score(*DEV) > 0.9
    recipe = model.set_params(widths=(1, 2), vectors="default").fit(*TRAIN, dev=DEV).model_.network.recipe
    assert (recipe.widths, recipe.dimensions) == ((1, 2), 128)


@pytest.mark.parametrize("threads", [1, 2])
def test_integer_layers_give_the_teachers_outputs(tmp_path, monkeypatch, threads):
    monkeypatch.setattr("convlet.distillation.transformer.has_bfloat16", lambda device: False)
    monkeypatch.setitem(pretrained._BATCH_TOKENS, "cpu", 40)
    transformer, texts = Transformer(ModelFiles(str(make_teacher(tmp_path, "classifier")))), list(zip(UNLABELLED))
    expected = transformer.outputs(texts)
    transformer.finish_training()
    assert any(isinstance(layer, IntegerLinear) for layer in transformer.module.modules())
    with library_threads(threads, with_torch=True):
        np.testing.assert_allclose(transformer.outputs(texts), expected, atol=0.05)


@pytest.mark.parametrize("kind", ["classifier", "sentence encoder", "an encoder"])
def test_each_kind_teaches_words_that_no_labelled_row_has(convlet, kind, monkeypatch):
    make_teacher("teacher", kind)
    for name, part in ("a.csv", TRAIN), ("dev.csv", DEV):
        put(Path(name), delimited([("text", "label"), *zip(*part, strict=True)]))
    put(Path("more.txt"), "\n".join(UNLABELLED + DEV[0]))
    command = (
        "train",
        "a.csv",
        "--dev",
        "dev.csv",
        "--teacher",
        "teacher",
        "--unlabelled",
        "more.txt",
        "--copies",
        "200",
        "--seed",
        "1",
        *SMALL,
    )
    monkeypatch.setattr("convlet.distillation.teachers._LEARNING_RATE", 1e-3)
    status, _, messages = convlet(*command, "-o", "m")
    assert status == 0, messages
    assert kind in messages
    assert (
        messages.index("labels 120 unlabelled texts")
        < messages.index("will take about")
        < messages.index("Training auto")
    )
    record = json.loads(convlet("info", "m", "--json")[1])["training"]["teaching"]
    assert min(record["teacher"]["value"], record["student"]["value"]) > 0.9 > 0.7 > record["untaught"]["value"]
    assert (record["kept"], load("m").score(*DEV)) == ("student", record["student"]["value"])
    assert "in the cache" in convlet(*command, "-o", "again")[2]
    assert Path("again").read_bytes() == Path("m").read_bytes()


def test_a_teacher_that_does_not_help_is_dropped(tmp_path, caplog):
    caplog.set_level("INFO", "convlet")
    texts, labels = rows(GOOD, BAD)
    model = quick(teacher=make_teacher(tmp_path, "classifier", knows=-1), copies=2000).fit(texts, labels)
    assert (model.model_.record.distillation["kept"], model.score(texts, labels)) == ("untaught", 1)
    assert "baseline without distillation is kept" in caplog.text


def test_a_teacher_labels_records_and_gives_numbers(tmp_path):
    def records(texts):
        return [{"note": "so far", "text": text, "size": len(text)} for text in texts]

    options = {"teacher": make_teacher(tmp_path, "sentence encoder"), "copies": 100, "random_state": 0}
    scores = [[float(label == "pos") for label in labels] for labels in (TRAIN[1], DEV[1])]
    model = TextRegressor(vectors="random", dimensions=16, maps=8, **options)
    model.fit(records(TRAIN[0]), scores[0], dev=(records(DEV[0]), scores[1]), unlabelled=records(UNLABELLED))
    assert model.score(records(DEV[0]), scores[1]) > 0.5


def test_several_labels_and_scored_pairs(tmp_path):
    teacher, small = (
        make_teacher(tmp_path, "sentence encoder"),
        {"vectors": "random", "dimensions": 8, "maps": 4, "copies": 100},
    )
    lists = [[["good"] * (label == "pos") for label in labels] for labels in (TRAIN[1], DEV[1])]
    model = quick(teacher=teacher, copies=100).fit(TRAIN[0], lists[0], dev=(DEV[0], lists[1]), unlabelled=UNLABELLED)
    assert model.score(DEV[0], lists[1]) > 0.9
    pairs = [(text, other) for text in TRAIN[0][:20] for other in TRAIN[0][:20]]
    scored = PairRegressor(teacher=teacher, random_state=0, **small).fit(pairs, [1 + 4 * (a == b) for a, b in pairs])
    assert scored.model_.record.distillation["teacher"]["metric"] == "Pearson's r"


def test_a_teacher_that_cannot_work_is_refused_before_any_training(tmp_path, monkeypatch):
    forbid_training(monkeypatch)
    with pytest.raises(SettingError, match=r"'POSITIVE', 'NEGATIVE', and the data has 'account'"):
        TextClassifier(teacher=make_teacher(tmp_path, "classifier")).fit(*tickets("train"))
    with pytest.raises(SettingError, match="is no folder with a model, or could not be downloaded"):
        TextClassifier(teacher=tmp_path / "gone").fit(*TRAIN)
    with pytest.raises(SettingError, match="Set teacher too"):
        TextClassifier(copies=5).fit(*TRAIN)


def test_numbers_are_matched_by_trying_the_teacher():
    scores, true = np.eye(2)[[0, 1] * 10], np.array([1, 0] * 10)
    assert matched_outputs("t", ["bad", "good"], [0, 1], lambda: (scores, true)).tolist() == [1, 0]
    assert matched_outputs("t", ["negative", "neutral", "positive"], ["Pos", "neg"], pytest.fail).tolist() == [2, 0]
    with pytest.raises(SettingError, match="at most 50%"):
        matched_outputs("t", ["LABEL_0", "LABEL_1"], ["a", "b"], lambda: (scores, np.sort(true)))


SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 1, "intermediate_size": 8}
GPT2_SIZES = {"n_embd": 16, "n_layer": 1, "n_head": 1, "bos_token_id": 2, "eos_token_id": 3}
BART_SIZES = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 0, "eos_token_id": 3}
SENTIMENTS = {"id2label": {0: "negative", 1: "positive"}}
TEXTS = ["the meal was awful", "good", "the film was great the hotel was bad the trip was fine", "lovely song"]
SINGLES, PAIRS = [(text,) for text in TRAIN[0]], [(text, "good") for text in TRAIN[0]]


def random_model(folder, architecture, sizes=SIZES, tokeniser_options=(), **settings):
    """Its weights are large, so that a wrong way of running it shows."""
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    kind(kind.config_class(vocab_size=len(WORDS), initializer_range=0.3, **sizes | settings)).save_pretrained(folder)
    tokeniser(**dict(tokeniser_options)).save_pretrained(folder)
    return folder


def change_settings(file, **settings):
    put(file, json.dumps(json.loads(file.read_bytes()) | settings))


def teacher_of(name, rows=SINGLES, labels=None):
    task, targets = labels or SingleLabel.encode(TRAIN[1], len(rows))
    return teacher_for(str(name), task, LabelledRows(rows, targets), LabelledRows(rows, targets), 0, "cpu")


def outputs_of(teacher, texts=TEXTS):
    return teacher.transformer.outputs([(text,) for text in texts])


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr("convlet.distillation.pretrained.has_bfloat16", lambda device: False)


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    """The hub cannot be reached. The function puts a folder into the hub's cache as org/model, where `unfetched` files
    were never asked for and `absent` ones are known not to exist."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def add(folder, unfetched=(), absent=(), commit="a" * 40):
        repository = tmp_path / "hub" / "models--org--model"
        shutil.copytree(folder, repository / "snapshots" / commit, ignore=shutil.ignore_patterns(*unfetched))
        put(repository, {"refs/main": commit} | {f".no_exist/{commit}/{file}": "" for file in absent})
        return "org/model"

    return add


@pytest.mark.parametrize("kind", ["classifier", "sentence encoder"])
def test_outputs_do_not_depend_on_the_batch(tmp_path, kind):
    teacher = teacher_of(make_teacher(tmp_path, kind))
    texts = ["the good film " * 200, "bad\ud83d", "", "the meal was awful"]
    alone = np.vstack([outputs_of(teacher, [text]) for text in texts])
    np.testing.assert_allclose(outputs_of(teacher, texts), alone, atol=0.03)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("has_dense", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "lasttoken", "weightedmean"])
def test_a_sentence_encoder_gives_its_own_vectors(tmp_path, pooling, has_dense):
    add_modules(random_model(tmp_path, "BertModel"), pooling, [modules.Dense(16, 5)] * has_dense)
    expected = SentenceTransformer(str(tmp_path), local_files_only=True).encode(TEXTS, normalize_embeddings=True)
    assert expected.shape == (len(TEXTS), 5 if has_dense else 16)
    np.testing.assert_allclose(outputs_of(teacher_of(tmp_path)), expected, atol=1e-5)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize(
    ("prompts", "default", "expected"),
    [
        ({"query": "book ", "other": "room "}, "other", "room "),
        ({"Classification": "show ", "other": "room "}, "other", "show "),
        ({"query": "book ", "passage": "trip "}, None, "book "),
        ({"query": "book "}, None, ""),
    ],
)
def test_a_sentence_encoder_gets_its_prompt_for_classifying(tmp_path, prompts, default, expected):
    bare = teacher_of(add_modules(random_model(tmp_path / "bare", "BertModel")))
    folder = add_modules(random_model(tmp_path / "own", "BertModel"), prompts=prompts, default_prompt_name=default)
    prompted = teacher_of(folder)
    np.testing.assert_allclose(outputs_of(prompted), outputs_of(bare, [expected + text for text in TEXTS]), atol=1e-5)
    assert (f"the prompt {expected!r}" in prompted.description) == bool(expected)


@pytest.mark.parametrize("body", ["decoder", "T5", "static"])
def test_a_sentence_encoder_need_not_be_like_bert_but_for_pairs(tmp_path, body):
    if body == "decoder":
        add_modules(random_model(tmp_path, "GPT2Model", GPT2_SIZES), "lasttoken")
    elif body == "T5":
        add_modules(random_model(tmp_path, "T5Model", {"d_model": 16, "d_ff": 8, "num_layers": 1, "num_heads": 1}))
    else:
        static = modules.StaticEmbedding(tokeniser(), embedding_dim=16)
        SentenceTransformer(modules=[static], device="cpu").save(str(tmp_path), create_model_card=False)
    teacher = teacher_of(tmp_path)
    teacher.fit(lambda work: None)
    assert type(teacher) is SentenceEncoderTeacher
    assert "dreadful" in teacher.transformer.words
    assert (teacher.logits(SINGLES, 0, lambda work: None).argmax(axis=1) == np.equal(TRAIN[1], "pos")).mean() > 0.7
    with pytest.raises(SettingError, match="so it cannot be fine-tuned for this task"):
        teacher_of(tmp_path, PAIRS)


def test_a_sparse_encoder_is_fine_tuned_and_not_pooled(tmp_path):
    add_modules(random_model(tmp_path, "BertModel"))
    change_settings(tmp_path / "config_sentence_transformers.json", model_type="SparseEncoder")
    assert type(teacher_of(tmp_path)) is FineTunedTeacher


@pytest.mark.parametrize(
    ("architecture", "settings", "frozen", "tuned"),
    [
        ("BertForMaskedLM", {}, ["embeddings", "layer.0."], ["layer.1.", "layer.2."]),
        ("AlbertForMaskedLM", {"embedding_size": 8}, ["embeddings"], ["albert_layers.0."]),
        ("DistilBertModel", {"hidden_dim": 8}, ["embeddings", "layer.0."], ["layer.1.", "layer.2."]),
        ("XLNetLMHeadModel", {"d_head": 16, "d_inner": 8}, ["layer.0."], ["layer.1.", "layer.2."]),
        ("BertForTokenClassification", {"num_labels": 9}, ["layer.0."], ["layer.1.", "pooler", "classifier"]),
        ("BertForTokenClassification", {"num_labels": 2}, ["layer.0."], ["layer.1.", "pooler", "classifier"]),
        ("BertForQuestionAnswering", {}, ["layer.0."], ["layer.1.", "pooler", "classifier"]),
        ("BertForMultipleChoice", {}, ["layer.0."], ["layer.1.", "pooler", "classifier"]),
    ],
)
def test_fine_tuning_changes_all_but_the_lowest_layers(tmp_path, architecture, settings, frozen, tuned):
    teacher = teacher_of(random_model(tmp_path, architecture, **settings))
    before = {name: weights.clone() for name, weights in teacher.transformer.module.named_parameters()}
    teacher.fit(lambda work: None)
    after = dict(teacher.transformer.module.named_parameters())
    changed = {name: not weights.equal(after[name]) for name, weights in before.items()}
    for part in frozen + tuned:
        assert any(changed[name] for name in changed if part in name) == (part in tuned), part
        assert any(part in name for name in changed), part
    assert outputs_of(teacher).shape == (len(TEXTS), 2)


def test_a_model_of_few_positions_reads_as_much_as_it_can(tmp_path):
    teacher = teacher_of(random_model(tmp_path, "RobertaModel", max_position_embeddings=20))
    assert np.isfinite(outputs_of(teacher, ["good " * 100])).all()


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize(
    ("architecture", "sizes", "tokeniser_options"),
    [
        ("GPT2ForSequenceClassification", GPT2_SIZES, {"pad_token": None}),
        ("GPT2ForSequenceClassification", GPT2_SIZES, {}),
        ("GPT2ForSequenceClassification", GPT2_SIZES | {"pad_token_id": 0}, {"padding_side": "left"}),
        ("BartForSequenceClassification", BART_SIZES | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}, {}),
    ],
)
def test_a_classifier_may_be_built_on_a_decoder(tmp_path, architecture, sizes, tokeniser_options):
    teacher = teacher_of(random_model(tmp_path, architecture, sizes | SENTIMENTS, tokeniser_options))
    model, texts = getattr(transformers, architecture).from_pretrained(tmp_path), [*TEXTS, "good [SEP] bad"]
    expected = [model(**tokeniser()(text, return_tensors="pt")).logits.numpy(force=True) for text in texts]
    assert type(teacher) is Teacher
    np.testing.assert_allclose(outputs_of(teacher, texts), np.vstack(expected), atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "sizes", "reason"),
    [
        ("GPT2LMHeadModel", GPT2_SIZES, "type gpt2, which writes text"),
        ("LlamaForCausalLM", SIZES, "type llama, which writes text"),
        ("BertLMHeadModel", SIZES | {"is_decoder": True}, "type bert, which writes text"),
        ("BartForConditionalGeneration", BART_SIZES, "type bart, which writes text"),
        ("ViTModel", SIZES, "type vit, of which transformers has no text classifier"),
        ("BertForSequenceClassification", SIZES | {"num_labels": 1}, "gives one score"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused_as_that(tmp_path, architecture, sizes, reason):
    with pytest.raises(SettingError, match=reason):
        teacher_of(random_model(tmp_path, architecture, sizes))


@pytest.mark.parametrize(("n_outputs", "reason"), [(1, "gives one score"), (2, "gives labels, not scores")])
def test_a_trained_head_cannot_teach_scores(tmp_path, n_outputs, reason):
    random_model(tmp_path, "BertForSequenceClassification", num_labels=n_outputs)
    with pytest.raises(SettingError, match=reason):
        teacher_of(tmp_path, PAIRS, Regression.encode(list(range(len(PAIRS))), len(PAIRS)))


@pytest.mark.parametrize("kind", ["classifier", "sentence encoder", "an encoder"])
@pytest.mark.parametrize(
    ("lost", "reason"),
    [
        ("*.safetensors", "could not be loaded .*model.safetensors.* the folder holds the whole model"),
        ("tokenizer*", "lacks its tokeniser's files"),
        ("*.json", "has neither config.json nor modules.json"),
    ],
)
def test_a_folder_that_lacks_files_is_not_blamed_on_the_connection(tmp_path, kind, lost, reason):
    for file in list(make_teacher(tmp_path, kind).glob(lost)):
        file.unlink()
    with pytest.raises(SettingError, match=reason):
        teacher_of(tmp_path)


@pytest.mark.parametrize(
    "settings", [{"num_hidden_layers": 4}, {"intermediate_size": 12}, {"architectures": ["XForSequenceClassification"]}]
)
def test_weights_are_not_left_random(tmp_path, settings):
    change_settings(random_model(tmp_path, "BertModel") / "config.json", **settings)
    with pytest.raises(SettingError, match="has no weights that fit"):
        teacher_of(tmp_path)


@pytest.mark.parametrize("where", ["new type", "altered type", "module"])
def test_a_models_own_code_is_not_run(tmp_path, where):
    make_teacher(tmp_path, "an encoder" if where == "new type" else "sentence encoder")
    put(tmp_path / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    if where == "new type":
        change_settings(tmp_path / "config.json", model_type="own", auto_map={"AutoConfig": "own.OwnConfig"})
    elif where == "altered type":
        change_settings(tmp_path / "config.json", auto_map={"AutoModel": "own.OwnModel"})
    else:
        put(tmp_path / "modules.json", json.dumps([{"name": "0", "path": "", "type": "own.OwnModule"}]))
    with pytest.raises(SettingError, match="needs code of its own"):
        teacher_of(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "absent", "expected"),
    [
        ("classifier", [], Teacher),
        ("sentence encoder", [], SentenceEncoderTeacher),
        ("encoder", ["modules.json"], FineTunedTeacher),
    ],
)
def test_a_cached_teacher_keeps_its_kind_offline(tmp_path, offline_cache, kind, absent, expected):
    assert type(teacher_of(offline_cache(make_teacher(tmp_path / "t", kind), absent=absent))) is expected


def test_no_file_is_asked_of_a_hub_that_does_not_answer(tmp_path, offline_cache, monkeypatch):
    def refuse(*arguments, **options):
        raise huggingface_hub.errors.OfflineModeIsEnabled

    name = offline_cache(make_teacher(tmp_path / "t", "sentence encoder"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "model_info", refuse)
    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", refuse)
    monkeypatch.setattr(huggingface_hub.get_session(), "send", lambda request, **_: pytest.fail(str(request.url)))
    assert type(teacher_of(name)) is SentenceEncoderTeacher


def test_a_sentence_encoder_that_is_half_cached_is_not_fine_tuned(tmp_path, offline_cache):
    name = offline_cache(make_teacher(tmp_path / "t", "sentence encoder"), unfetched=["modules.json"])
    with pytest.raises(SettingError, match=r"may be a sentence encoder, but its modules\.json is not in") as refusal:
        teacher_of(name)
    assert type(teacher_of(str(refusal.value).partition("give its folder: ")[2])) is FineTunedTeacher
    assert type(teacher_of(name, PAIRS)) is FineTunedTeacher


def test_prompts_that_may_be_missing_offline_are_warned_of(tmp_path, offline_cache):
    folder = make_teacher(tmp_path / "t", "sentence encoder")
    with pytest.warns(ConvletWarning, match="without any prompt that it may have"):
        teacher_of(offline_cache(folder, unfetched=["config_sentence_transformers.json"]))


def test_a_name_on_the_hub_keeps_its_slash_on_windows(tmp_path, offline_cache, monkeypatch):
    class BackslashedPath(type(tmp_path)):
        def __str__(self):
            text = super().__str__()
            return text if self.is_absolute() else str(PureWindowsPath(text))

    name = offline_cache(make_teacher(tmp_path / "t", "classifier"))
    monkeypatch.setattr("convlet.distillation.source.Path", BackslashedPath)
    assert teacher_of(name).transformer.source.name == "org/model"


def test_cached_outputs_go_stale_with_any_file_or_commit(tmp_path, offline_cache):
    folder = make_teacher(tmp_path / "t", "sentence encoder")
    before, first_commit = ModelFiles(str(folder)).identity, ModelFiles(offline_cache(folder)).identity
    assert ModelFiles(str(folder)).identity == before
    change_settings(folder / "1_Pooling" / "config.json", pooling_mode="max")
    assert ModelFiles(str(folder)).identity != before
    assert ModelFiles(offline_cache(folder, commit="b" * 40)).identity != first_commit


def test_copies_differ_bring_in_like_words_and_keep_unspaced_text_unspaced():
    made = [
        text
        for (text,) in altered_copies([("The film was wonderful",), ("送餐太慢了",)], 400, ["marvellous", "zebra"], 0)
    ]
    assert len(set(made)) > 150
    assert any("marvellous" in text for text in made)
    assert "送餐太慢" in made
    assert made == [
        text
        for (text,) in altered_copies([("The film was wonderful",), ("送餐太慢了",)], 400, ["marvellous", "zebra"], 0)
    ]


@pytest.mark.skipif(not os.environ.get("CONVLET_DOWNLOADS"), reason="downloads a model: set CONVLET_DOWNLOADS=1")
def test_a_real_sentence_encoder():
    model = TextClassifier(teacher="sentence-transformers/all-MiniLM-L6-v2", random_state=0).fit(*tickets("train"))
    assert model.model_.record.distillation["teacher"]["value"] > 0.8
    assert model.score(*tickets("test")) > 0.85
