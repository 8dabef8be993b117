"""Made-up attempts, seeded: every field is filled in, so that every part of a report has something to show."""

import json
import random

ARMS = {"none": 0.0, "rules": 0.15, "all": 0.3}
MODELS = {"large": (0.1, 9000), "small": (-0.15, 6000)}
PRICES = "large: {input: 2.5, cached: 0.25, output: 10}\nsmall: {input: 0.15, output: 0.6}\n"


def line(task, verdict, **more):
    return {"task": task, "model": "m", "verdict": verdict, **more}


def scored(task, passed, attempts, **more):
    return [line(task, "passed" if number < passed else "failed", **more) for number in range(attempts)]


def write(path, lines):
    with path.open("w") as file:
        file.writelines(json.dumps(each) + "\n" for each in lines)
    return str(path)


def study(tasks, repeats, text="Please move my order to the new address."):
    dice = random.Random(7)
    chances = [dice.betavariate(0.9, 0.7) for _ in range(tasks)]
    for model, (skill, tokens) in MODELS.items():
        for arm, help_ in ARMS.items():
            for task, chance in enumerate(chances):
                for number in range(repeats):
                    passed = dice.random() < chance + skill + help_
                    attempt = _attempt(dice, passed, arm, text)
                    usage = {"agent": {"input": int(tokens * (1 + help_)), "cached": 2000, "output": 500}}
                    yield line(f"task-{task:02}", **attempt, model=model, arm=arm, attempt=number, usage=usage)


def _attempt(dice, passed, arm, text):
    kind = dice.choice(["wrong_field", "wrong_field", "missing_change", "extra_change"])
    erred, writes = not passed and dice.random() < 0.25, int(passed or dice.random() < 0.85)
    call = {"tool": "update_ticket", "arguments": {"id": 7, "status": "solved"}, "status": "error" if erred else "ok"}
    return {
        "verdict": "passed" if passed else "failed",
        "findings": [] if passed else [{"kind": kind, "record": "ticket", "message": 'ticket 7: status is not "hold"'}],
        "claimed_done": passed or dice.random() < (0.2 if arm == "all" else 0.9),
        "last_call_failed": erred,
        "counts": {"calls": 5 + (arm == "all"), "writes": writes, "approvals": int(arm == "all"), "retries": 0},
        "agent": "a script that errs at random",
        "approver": "approves everything" if arm == "all" else None,
        "transcript": [
            {"role": "user", "text": text},
            {"role": "tool", "text": '{"updated": true}', **call},
            {"role": "assistant", "text": "All done."},
        ],
        "diff": [{"record": "ticket", "key": 7, "before": {"status": "open"}, "after": {"status": "solved"}}],
    }
