#include "sizing/estimate/plan.h"

#include "base/strv.h"

#include <ctype.h>

#define DEFAULT_SEQUENCE_LENGTH 2048
#define DEFAULT_ENCODER_LENGTH 512
#define DEFAULT_LORA_RANK 16

choices method_names = {
    [METHOD_DETAILED] = "detailed default",
    [METHOD_RULE_OF_THUMB] = "rule-of-thumb rule thumb runai",
    NULL,
};

choices mode_names = {
    [MODE_INFERENCE] = "inference infer serve serving generate generation eval predict",
    [MODE_LORA] = "lora peft",
    [MODE_QLORA] = "qlora",
    [MODE_TRAINING] =
        "training train full full-training full-finetune finetune finetuning pretrain",
    NULL,
};

choices precision_names = {
    [PRECISION_FP32] = "fp32 float32 f32 float tf32 32 32bit 32-true single full",
    [PRECISION_BF16] = "bf16 bfloat16 bf16-mixed mixed amp",
    [PRECISION_FP16] = "fp16 float16 f16 half 16 16bit 16-mixed fp16-mixed",
    [PRECISION_BF16_TRUE] = "bf16-true pure-bf16 bf16-pure",
    [PRECISION_FP8] = "fp8 float8 f8 e4m3 e5m2 fp8-e4m3 fp8-e5m2 float8-e4m3fn float8-e5m2",
    [PRECISION_INT8] = "int8 i8 8 8bit q8 w8a8 w8a16",
    [PRECISION_INT4] = "int4 i4 4 4bit q4 nf4 fp4 nvfp4 mxfp4 w4a16 awq gptq bitsandbytes bnb",
    NULL,
};

choices optimizer_names = {
    [OPTIMIZER_ADAMW] = "adamw adam adamw-torch",
    [OPTIMIZER_ADAMW_FUSED] = "adamw-fused adamw-torch-fused adam-fused fused-adam fused-adamw",
    [OPTIMIZER_ADAMW_8BIT] = "adamw-8bit adam-8bit 8bit-adam adamw-bnb-8bit paged-adamw-8bit",
    [OPTIMIZER_ADAFACTOR] = "adafactor",
    [OPTIMIZER_MOMENTUM] = "sgd-momentum momentum lion",
    [OPTIMIZER_SGD] = "sgd",
    NULL,
};

choices attention_names = {
    [ATTENTION_SDPA] = "sdpa",
    [ATTENTION_FLASH] = "flash flash-attention flash-attention-2 flash-attention-3 flash-attn fa2",
    [ATTENTION_EAGER] = "eager math",
    NULL,
};

choices head_names = {
    [HEAD_LM] = "lm causal-lm masked-lm mlm",
    [HEAD_NONE] = "none classification classifier embedding",
    NULL,
};

static char *letters_and_digits(const char *text)
{
    struct buf kept = {0};

    for (; *text; text++)
        if (!strchr("-_ ", *text))
            buf_add(&kept, &(char){(char)tolower((unsigned char)*text)}, 1);
    return buf_take(&kept);
}

int choice_find(choices names, const char *text)
{
    auto_free char *wanted = letters_and_digits(text_after(text, "torch.") ?: text);

    for (int value = 1; names[value]; value++) {
        auto_strv struct strv synonyms = strv_split(names[value], " ");

        for (size_t i = 0; i < synonyms.count; i++) {
            auto_free char *synonym = letters_and_digits(synonyms.items[i]);

            if (text_equal(synonym, wanted))
                return value;
        }
    }
    return 0;
}

int choice_parse(choices names, const char *text, struct error *err)
{
    int found = choice_find(names, text);
    auto_buf struct buf list = {0};

    if (found)
        return found;
    for (int value = 1; names[value]; value++)
        buf_join(&list, names[value + 1] ? ", " : " or ", choice_name(names, value).text);
    return error_invalid(err, "expected %s.", list.data);
}

struct word choice_name(choices names, int value)
{
    return word_format("%.*s", (int)strcspn(names[value], " "), names[value]);
}

static int check_mode(const struct plan *plan, const struct shape *shape, struct error *err)
{
    bool quantized = precision_is_quantized(plan->precision);

    if (plan->mode == MODE_INFERENCE && (plan->optimizer || plan->gradient_checkpointing))
        return error_invalid(err, "%s is for training. Add --mode training, lora or qlora.",
                             plan->optimizer ? "--optimizer" : "--gradient-checkpointing");
    if (plan->lora_rank && !plan_has_adapters(plan))
        return error_invalid(err, "--lora-rank goes with --mode lora or qlora.");
    if (plan->kv_precision && !plan_has_kv_cache(plan, shape))
        return error_invalid(err, "--kv-precision is for a model that generates text, with --mode "
                                  "inference. Here there is no KV cache.");
    if (plan->mode == MODE_TRAINING && quantized)
        return error_invalid(err,
                             "weights in %s cannot be trained themselves. Try --mode qlora, or "
                             "--precision bf16.",
                             choice_name(precision_names, plan->precision).text);
    return 0;
}

static void choose_precision(struct plan *plan, const struct checkpoint *checkpoint)
{
    enum precision stored = checkpoint->dtype ?: PRECISION_BF16;

    if (plan->mode == MODE_QLORA && !precision_is_quantized(plan->precision)) {
        /* With QLoRA, "--precision bf16" speaks of the arithmetic. */
        stored = plan->precision ?: stored == PRECISION_FP32 ? PRECISION_BF16 : stored;
        plan->precision = PRECISION_INT4;
    } else if (precision_is_quantized(plan->precision)) {
        stored = stored == PRECISION_FP32 ? PRECISION_BF16 : stored;
    } else if (!plan->precision) {
        plan->precision = plan->mode == MODE_TRAINING ? stored : checkpoint->quantization ?: stored;
    }
    plan->compute = precision_is_quantized(plan->precision) ? stored : plan->precision;
    if (plan->compute == PRECISION_BF16_TRUE)
        plan->compute = PRECISION_BF16;
    plan->only_experts_quantized =
        checkpoint->only_experts_quantized && plan->precision == checkpoint->quantization;
}

int plan_complete(struct plan *plan, const struct shape *shape, const struct checkpoint *checkpoint,
                  struct error *err)
{
    int64_t usual_length =
        shape->structure == STRUCTURE_DECODER ? DEFAULT_SEQUENCE_LENGTH : DEFAULT_ENCODER_LENGTH;

    plan->mode = plan->mode ?: plan->lora_rank ? MODE_LORA : MODE_INFERENCE;
    plan->head = plan->head ?: shape->traits & LM_HEAD ? HEAD_LM : HEAD_NONE;
    if (check_mode(plan, shape, err) < 0)
        return error_result(err);
    choose_precision(plan, checkpoint);
    if (!plan->attention)
        plan->attention = shape->traits & EAGER_ATTENTION ? ATTENTION_EAGER : ATTENTION_SDPA;
    if (!plan->sequence_length)
        plan->sequence_length = min_i64(usual_length, shape->positions ?: usual_length);
    plan->batch_size = plan->batch_size ?: 1;
    if (plan_has_kv_cache(plan, shape))
        plan->kv_precision = plan->kv_precision ?: plan->compute;
    if (plan_has_adapters(plan))
        plan->lora_rank = plan->lora_rank ?: DEFAULT_LORA_RANK;
    if (plan->mode != MODE_INFERENCE)
        plan->optimizer = plan->optimizer ?: OPTIMIZER_ADAMW;
    return 0;
}
