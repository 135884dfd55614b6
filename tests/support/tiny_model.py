"""Runs in the example trainer's Python.

tiny_model.py make FOLDER           makes a tiny Llama with random weights
tiny_model.py ask FOLDER PROMPT...  prints the word that a model or an adapter puts after each
"""

import sys

import tokenizers
import transformers

WORDS = ["<unk>", "<eos>", "user", "bot", "sky", "grass", "blue", "green", "is"]
CHAT = (
    "{% for m in messages %}{{ 'user' if m.role == 'user' else 'bot' }} {{ m.content }} <eos> "
    "{% endfor %}{{ 'bot ' if add_generation_prompt else '' }}"
)

action, folder, *prompts = sys.argv[1:]
if action == "make":
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<eos>", chat_template=CHAT
    ).save_pretrained(folder)
    transformers.set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS), num_hidden_layers=2, initializer_range=0.2, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
else:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for prompt in prompts:
        print(WORDS[model(tokenizer.encode(prompt, return_tensors="pt")).logits[0, -1].argmax()])
