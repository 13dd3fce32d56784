def test_the_example_embeds_real_text(example):
    _, correction, answer = example("embed_text.py").splitlines()
    assert correction == "after a correction, embedded 1 again"
    assert {"try", "exceptions"} & set(answer.split())
