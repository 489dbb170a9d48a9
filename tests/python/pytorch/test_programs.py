"""Whole programs, written for PyTorch alone, run on the device with no fallback."""

import copy

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import distributions, nn
from torch.optim import swa_utils

from pytorch_support import assert_as_on_cpu, assert_same, mlp, seeded, step

TOKENS = torch.randint(3, 50, (8, 6), generator=torch.Generator().manual_seed(0))


def llama():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        tie_word_embeddings=True,
        pad_token_id=0,
    )
    return transformers.LlamaForCausalLM(config)


def generate(model, **options):
    prompts = TOKENS[:2].clone()
    prompts[0, :2] = 0
    prompts = prompts.to(model.device)
    return model.eval().generate(prompts, attention_mask=(prompts != 0).long(), max_new_tokens=6, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3, "num_return_sequences": 2},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "min_new_tokens": 3},
        {"cache_implementation": "static", "disable_compile": True},
        {"do_sample": True, "top_k": 1},
    ],
    ids=str,
)
def test_generate(options):
    assert_as_on_cpu(lambda place: generate(llama().to(place), **options))


def test_sampling_follows_the_seed():
    model, texts = llama().to("frit"), []
    for seed in (1, 1, 2):
        transformers.set_seed(seed)
        texts.append(generate(model, do_sample=True, temperature=1.5, top_p=0.9, top_k=20, min_p=0.01).tolist())
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize("options", [{}, {"dtype": torch.bfloat16}])
def test_pretrained_files(options, tmp_path):
    model = llama().to("frit")
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map="frit", **options)
    assert loaded.device.type == "frit" and loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert_same(loaded.state_dict(), model.to(loaded.dtype).state_dict(), 0)
    assert loaded(TOKENS.to("frit")).logits.isfinite().all()


def trainer_for(model, folder, **options):
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=4,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        learning_rate=0.01,
        logging_steps=1,
        save_steps=2,
        disable_tqdm=True,
        report_to=[],
        **options,
    )
    return transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-3), ({"bf16": True, "gradient_checkpointing": True}, 0.05), ({"fp16": True}, 0.3)],
)
@pytest.mark.filterwarnings("ignore:.*gradient_checkpointing")
def test_the_trainer_chooses_the_device(options, tolerance, tmp_path):
    def program(place):
        model = llama()
        trainer = trainer_for(model, tmp_path / place, **(options if place == "frit" else {"use_cpu": True}))
        trainer.train()
        assert model.device.type == place
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        final = trainer.evaluate()["eval_loss"]
        trainer.train(resume_from_checkpoint=str(tmp_path / place / "checkpoint-2"))
        assert_same(trainer.evaluate()["eval_loss"], final, 1e-3)
        return losses, final

    assert_as_on_cpu(program, tolerance)


def test_lora(tmp_path):
    def program(place):
        base = llama()
        config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
        model = peft.get_peft_model(copy.deepcopy(base).to(place), config)
        optimizer, tokens = torch.optim.AdamW(model.parameters(), 0.01), TOKENS.to(place)
        for _ in range(3):
            optimizer.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
        model.save_pretrained(tmp_path)
        merged = peft.PeftModel.from_pretrained(base.to(place), tmp_path).merge_and_unload()
        return model(tokens).logits, merged(tokens).logits

    assert_as_on_cpu(program, 2e-3)


def test_a_gan_with_a_gradient_penalty():
    def program(place):
        generator = nn.Sequential(
            nn.ConvTranspose2d(4, 6, 4, bias=False), nn.BatchNorm2d(6), nn.ReLU(True), nn.ConvTranspose2d(6, 1, 4, 2, 1)
        ).to(place)
        critic = nn.Sequential(
            nn.utils.parametrizations.spectral_norm(nn.Conv2d(1, 4, 4, 2, 1)),
            nn.LeakyReLU(0.2, True),
            nn.Flatten(),
            nn.Linear(64, 1),
        ).to(place)
        makes, judges = (torch.optim.Adam(net.parameters(), 1e-3, (0.5, 0.999)) for net in (generator, critic))
        labels, losses = torch.ones(5, 1, device=place), []
        for _ in range(3):
            real, fake = torch.randn(5, 1, 8, 8).to(place), generator(torch.randn(5, 4, 1, 1).to(place)).tanh()
            between = torch.lerp(real, fake.detach(), torch.rand(5, 1, 1, 1).to(place)).requires_grad_()
            (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
            judges.zero_grad()
            F.binary_cross_entropy(critic(real).sigmoid(), labels.fill_(1)).backward()
            F.binary_cross_entropy_with_logits(critic(fake.detach()), labels.fill_(0)).backward()
            (slope.flatten(1).norm(dim=1) - 1).square().mean().backward()
            judges.step()
            makes.zero_grad()
            losses.append(F.softplus(-critic(fake)).mean())
            losses[-1].backward()
            makes.step()
        return losses, generator.state_dict(), critic.state_dict()

    assert_as_on_cpu(program, 1e-3)


POLICIES = {
    "categorical": lambda out: distributions.Categorical(logits=out),
    "normal": lambda out: distributions.Independent(distributions.Normal(out[:, :2], out[:, 2:].exp()), 1),
}


@pytest.mark.parametrize("kind", POLICIES)
def test_ppo(kind):
    drawn = []  # The CPU replays the device's actions.

    def program(place):
        actor, critic = mlp(3, 8, 4).to(place), mlp(3, 8, 1).to(place)
        optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 0.01, eps=1e-5)
        states, rewards = seeded(12, 3).to(place), seeded(12, seed=1).to(place)
        advantages, running = torch.zeros(12, device=place), 0
        with torch.no_grad():
            policy, values = POLICIES[kind](actor(states)), critic(states).flatten()
            drawn.append(policy.sample())
            actions = drawn[0].to(place)
            old = policy.log_prob(actions)
            for t in reversed(range(11)):
                advantages[t] = running = rewards[t] + 0.99 * values[t + 1] - values[t] + 0.95 * running
        for batch in torch.arange(12).view(4, 3).T.numpy():
            policy = POLICIES[kind](actor(states[batch]))
            ratio = (policy.log_prob(actions[batch]) - old[batch]).exp()
            gain = (advantages[batch] - advantages.mean()) / (advantages.std() + 1e-8)
            loss = torch.max(-gain * ratio, -gain * ratio.clamp(0.8, 1.2)).mean() - 0.01 * policy.entropy().mean()
            loss += F.mse_loss(critic(states[batch]).flatten(), (advantages + values)[batch])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(actor.parameters(), 0.5)
            optimizer.step()
        return actor.state_dict(), critic.state_dict()

    assert_as_on_cpu(program, 1e-3)


def test_a_pinn_with_lbfgs():
    def program(place):
        model = mlp(1, 8, 8, 1).to(place, torch.float64)
        x = torch.linspace(0, 1, 16, dtype=torch.float64, device=place)[:, None].requires_grad_()
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=8, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            u = model(x)
            (slope,) = torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)
            (curvature,) = torch.autograd.grad(slope, x, torch.ones_like(u), create_graph=True)
            loss = (curvature + torch.sin(torch.pi * x)).square().mean() + u[[0, -1]].square().sum()
            loss.backward()
            return loss

        first = optimizer.step(closure)
        assert closure() < first / 2
        return model.state_dict()

    assert_as_on_cpu(program, 1e-6)


def test_averaged_copies():
    def program(place):
        model = nn.Sequential(nn.Linear(4, 6, False), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)).to(place)
        optimizer, x = torch.optim.SGD(model.parameters(), 0.1, 0.9), seeded(8, 4).to(place)
        by_hand, equal = copy.deepcopy(model).requires_grad_(False), swa_utils.AveragedModel(model)
        moving = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9), use_buffers=True)
        for _ in range(4):
            step(model, optimizer, x)
            for average, parameter in zip(by_hand.parameters(), model.parameters(), strict=True):
                average.data.mul_(0.9).add_(parameter.data, alpha=0.1)
            equal.update_parameters(model)
            moving.update_parameters(model)
        swa_utils.update_bn([x], equal)
        return [net.state_dict() for net in (by_hand, equal, moving)]

    assert_as_on_cpu(program)
