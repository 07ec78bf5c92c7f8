"""The same output as `interests classify --json`, from rjieba and fastText in batches: classify_fasttext.py MODEL"""

import sys

import fasttext
import msgspec
import rjieba

model, encoder = fasttext.load_model(sys.argv[1]), msgspec.json.Encoder()
while lines := sys.stdin.readlines(1 << 16):
    queries = [line.rstrip("\n") for line in lines]
    labels, probabilities = model.predict([" ".join(rjieba.cut(query)) for query in queries], k=3)
    results = []
    for query, names, values in zip(queries, labels, probabilities, strict=True):
        top = [{"category": name[9:], "probability": p} for name, p in zip(names, values.tolist(), strict=True)]
        results.append({"query": query, "top": top, "abstained": not top or top[0]["probability"] < 0.5})
    sys.stdout.buffer.write(encoder.encode_lines(results))
