"""Tiny models in transformers' format, in place of downloads."""

import re

WORDS = "put move drop the in into bowl marker cup towel block spoon red green blue on push to left right"


def make_text_encoder(path, words=WORDS):
    import torch
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", *re.findall(r"\w+", words)])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(path)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(path)
    return str(path)


def make_backbone(path, kind):
    """`kind` is "resnet", with ResNet-18's widths; "bottleneck", a narrow ResNet-50; or "dinov2"."""
    import torch
    import transformers

    torch.manual_seed(0)
    if kind == "dinov2":
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "image_size": 32}
        model = transformers.Dinov2Model(transformers.Dinov2Config(**shape))
    else:
        shape = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512], "depths": [2, 1, 1, 1]}
        shape = shape if kind == "resnet" else {"hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4}
        model = transformers.ResNetModel(transformers.ResNetConfig(**shape))
        for tensor in model.state_dict().values():
            if tensor.ndim == 1:  # fresh norms are ones and zeros, which would hide any that were mixed up
                tensor += 0.2 * torch.rand_like(tensor)
    model.save_pretrained(path)
    transformers.ImageProcessingMixin(image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25]).save_pretrained(path)
    return str(path)
