"""Embed real text with all-MiniLM-L6-v2, correct one row, and embed only that row again.

Needs `pip install huggingface-hub onnxruntime 'tokenizers>=1'`. The first run downloads 90 MB.
"""

import tempfile
from pydoc_data.topics import topics  # Python's language reference, which comes with Python
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

import grebe

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers' model, exported to ONNX


class MiniLM:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def __call__(self, batch: pa.RecordBatch) -> NDArray[Any]:
        texts = batch["text"].to_pylist()
        encoded = self.tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(128))
        ids = np.array([text.ids for text in encoded], np.int64)
        mask = np.array([text.attention_mask for text in encoded], np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        pooled = (self.session.run(None, feed)[0] * mask[..., None]).sum(axis=1)
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)


def main() -> None:
    model = MiniLM()
    with tempfile.TemporaryDirectory() as store, grebe.connect(store) as db:
        rows = [{"topic": topic, "text": " ".join(text.split())} for topic, text in topics.items()]
        docs = db.create_table("docs", rows, primary_key="topic")
        done = docs.backfill("embedding", model, inputs=["text"], producer="minilm", batch_size=16)
        print(f"embedded {done.rows} topics")

        docs.update([{"topic": "pass", "text": "A statement that does nothing."}], read_version="latest")
        done = docs.backfill("embedding", model, inputs=["text"], producer="minilm")
        print(f"after a correction, embedded {done.rows} again")

        question = "How do I catch an error?"
        found = docs.scanner(["topic", "embedding"]).to_numpy()
        scores = found["embedding"] @ model(pa.record_batch({"text": [question]}))[0]
        print(question, *found["topic"][np.argsort(-scores)[:3]])


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    main()
