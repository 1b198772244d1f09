"""Downloads a SmolLM2 model from Hugging Face and writes it as an 8-bit GGUF file for llama.cpp, without PyTorch.

python scripts/convert_to_gguf.py REPOSITORY REVISION OUTPUT.gguf
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def describe_network(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    control_ids = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if index in control_ids else gguf.TokenType.NORMAL for index in range(len(ids))]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def read_tensors(path: Path) -> Iterator[tuple[str, numpy.ndarray]]:
    """Read by hand because the safetensors package cannot give bfloat16 to NumPy."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = numpy.fromfile(file, numpy.uint8)
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}, and only BF16 is converted.")
        values = gguf.dequantize(data[slice(*entry["data_offsets"])], gguf.GGMLQuantizationType.BF16)
        yield name, values.reshape(entry["shape"])


def interleave_rotary_halves(weights: numpy.ndarray, heads: int) -> numpy.ndarray:
    """Transformers pairs row i of a head with row i + half; llama.cpp pairs neighbouring rows."""
    first, second = numpy.split(numpy.arange(len(weights)).reshape(heads, -1), 2, axis=1)
    return weights[numpy.stack([first, second], axis=2).ravel()]


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source_name, weights in read_tensors(folder / "model.safetensors"):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if heads := rotary_heads.get(source_name.split(".")[-2]):
            weights = interleave_rotary_halves(weights, heads)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(repository: str, revision: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in FILES:
            hf_hub_download(repository, name, revision=revision, local_dir=folder)
        convert(Path(folder), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
