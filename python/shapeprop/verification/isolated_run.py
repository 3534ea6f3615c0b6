"""A program that runs an ONNX file once. It is started by its path, so as not to import torch.

It reads the pickled file and inputs from standard input, and writes the pickled outputs.
"""

import pickle
import sys

if __name__ == "__main__":
    import onnxruntime

    file, feed = pickle.load(sys.stdin.buffer)
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    pickle.dump(session.run(None, feed), sys.stdout.buffer)
