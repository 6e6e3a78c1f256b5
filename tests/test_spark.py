"""Against a real local Spark session."""

import numpy as np
import pytest
import test_records
from conftest import quick, reviews, tickets

from convlet import PairRegressor, RelationClassifier, SettingError, load
from convlet.spark import with_predictions


def test_the_answers_are_the_librarys_and_nulls_stay_rows(spark, ticket_model):
    texts = [*tickets("test")[0], "", "送餐太慢了 👍🏽", "a\x00b\nc"]
    rows = [(7, "old", text) for text in [*[None] * 8, texts[0], None, *texts[1:]]]
    frame = spark.createDataFrame(rows, "id int, Prediction string, `the.text` string")
    actual = with_predictions(frame, ticket_model, "the.text")
    assert actual.columns == ["id", "Prediction", "the.text", "prediction_2", "confidence"]
    assert actual._jdf.queryExecution().executedPlan().toString().count("predict(") == 1
    actual, model = actual.collect(), load(ticket_model)
    assert [row[:3] for row in actual] == rows
    assert [row[3:] for row in actual if row[2] is None] == [(None, None)] * 9
    labels, confidences = zip(*(row[3:] for row in actual if row[2] is not None), strict=True)
    assert list(labels) == model.predict(texts).tolist()
    np.testing.assert_allclose(confidences, model.predict_proba(texts).max(axis=1), atol=1e-6)
    sure = with_predictions(frame.where("`the.text` is not null"), model, "the.text", precision=0.95).collect()
    assert [row[3] for row in sure] == model.predict(texts, precision=0.95).tolist()


def test_each_task_keeps_its_labels_type(spark):
    texts, labels = reviews(100)
    frame = spark.createDataFrame([(text, text[::-1]) for text in texts[:9]] + [(None, "a")], "text string, b string")
    for values in [len(label) > 3 or label == "pos" for label in labels], [[row % 3] for row in range(100)]:
        model = quick().fit(texts, values)
        actual = [row.prediction for row in with_predictions(frame, model).collect()]
        assert actual.pop() is None
        assert [sorted(values) if type(values) is list else values for values in actual] == list(
            model.predict(texts[:9])
        )
    pairs = [(text, text[::-1]) for text in texts]
    model = PairRegressor(vectors="random", dimensions=8, maps=4, epochs=2).fit(pairs, np.arange(100) / 7)
    *scores, missing = (row.prediction for row in with_predictions(frame, model, ["text", "b"]).collect())
    assert (scores, missing) == (pytest.approx(model.predict(pairs[:9]), rel=1e-5), None)


def test_a_worker_loads_the_model_once(spark):
    model, frame = quick().fit(*reviews(100)), spark.range(40, numPartitions=4).selectExpr("string(id) as text")
    with_predictions(frame, model).collect()
    from convlet.spark import _SHIPPED

    shipped = _SHIPPED[model.model_][1]
    with_predictions(frame, model)
    assert _SHIPPED[model.model_][1] is shipped

    def mark(_):
        vars(shipped.value)["uses"] = getattr(shipped.value, "uses", 0) + 1
        return shipped.value.uses

    assert spark.sparkContext.parallelize(range(4), 4).map(mark).collect() == [1, 2, 3, 4]


def test_bytes_that_are_no_text_are_still_a_row(spark, ticket_model):
    frame = spark.sql("select cast(unhex('70617263656C20FF') as string) as text")
    assert with_predictions(frame, ticket_model).first().prediction == load(ticket_model).predict(["parcel \ufffd"])[0]


def test_what_cannot_work_is_refused_on_the_driver(spark, ticket_model):
    frame = spark.createDataFrame([("a",)], "body string")
    with pytest.raises(SettingError, match="must name 1 of the columns: body"):
        with_predictions(frame, ticket_model)
    rows = ["<e1>a</e1> b <e2>c</e2>", "<e1>c</e1> d <e2>a</e2>"]
    bagged = RelationClassifier("pcnn", bags="one", vectors="random", maps=4, epochs=1).fit(rows, ["x", "y"])
    with pytest.raises(SettingError, match="partitions"):
        with_predictions(frame, bagged, "body")


def test_records_are_found_by_their_columns(spark):
    records, labels = test_records.tickets(200)
    model, rows = quick().fit(records, labels), [*test_records.with_gaps(records[:12]), dict.fromkeys(records[0])]
    frame = spark.createDataFrame(rows, "amount double, body string, subject string, channel string")
    assert [row.prediction for row in with_predictions(frame, model).collect()] == [*model.predict(rows[:12]), None]
    with pytest.raises(SettingError, match="lacks 'body'"):
        with_predictions(frame.drop("body"), model)
