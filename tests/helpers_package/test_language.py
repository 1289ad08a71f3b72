import torch

from helpers.language import LanguageModel, ReverseDigits, add_adapters, exact_answers, generate


def test_held_out_prompts_are_never_trained_on():
    task = ReverseDigits()
    held_out = set(map(task.text, task.held_out))
    assert len(held_out) == 200 and len(held_out | set(map(task.text, task.for_training))) == 1000
    assert held_out.isdisjoint(map(task.text, task.prompts(5000)))


def test_the_reward_is_the_share_of_right_digits():
    tokens = torch.tensor([[4, 7, 2, 10, *answer] for answer in ([2, 7, 4], [2, 7, 1], [4, 10, 2])])
    assert torch.allclose(ReverseDigits.reward(tokens), torch.tensor([1, 2 / 3, 0]))
    assert ReverseDigits.text(tokens[2]) == "472>4>2"


def test_a_position_sees_no_later_token():
    model, tokens = LanguageModel(), torch.randint(10, (5, 7))
    assert torch.allclose(model(tokens)[:, :4], model(tokens[:, :4]), atol=1e-5)


def test_adapters_begin_by_changing_nothing_and_freeze_their_layers():
    model, tokens = LanguageModel(), torch.randint(10, (5, 7))
    before = model(tokens)
    add_adapters(model.block)
    assert torch.allclose(model(tokens), before)
    learning = [name for name, weight in model.block.named_parameters() if weight.requires_grad]
    assert len(learning) == 8 and all(name[-1] in "AB" for name in learning)


def test_only_a_whole_answer_is_exact():
    def reverser(tokens):
        return 100.0 * torch.eye(11)[tokens[:, 6 - tokens.shape[1]]].unsqueeze(1)

    assert exact_answers(reverser) == 100
    assert ReverseDigits.text(generate(reverser, torch.tensor([[4, 7, 2, 10]]))[0]) == "472>274"
    assert exact_answers(lambda tokens: reverser(tokens[:, :4]), greedy=True) < 5
