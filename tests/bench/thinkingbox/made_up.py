"""A tiny checkout with the layout of thinkingbox-data, and none of its content."""

from pathlib import Path

TESTS = "dataset/test_case/library/library.py"
SCENARIO = "dataset/scenario/library.yaml"
RELEASE = "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml"
SERVER = "servers/library/library/mcp_library.py"

FILES = {
    RELEASE: "- library.py:test_late_return\n- library.py:test_question\n",
    "servers/servers.yaml": 'servers:\n  library: {command: ["{python}", -m, library.mcp_library]}\n',
    SERVER: Path(__file__).with_name("library_server.py").read_text(),
    "servers/library/library/utils/sandbox_tools_system.py": """
class UnstableField:
    extract_names = list

def TypesenseIndex(**_):
    raise ConnectionError("there is no Typesense here")
""",
    SCENARIO: """
world_state:
  library:
    sources:
      - {name: hours.md, snippets: ["The library opens at nine."]}
      - {name: fines.md, snippets: ["The library charges for late returns."]}
      - {name: holds.md, snippets: ["The library keeps a hold for a week, unless it is cancelled."]}
    data_patch:
tools: [{name: loans_get}, {name: loans_update}, {name: fines_api}, {name: search_policy}]
bot_instructions: You work at a library. A fine is ${AMOUNT}.
""",
    TESTS: '''
raise SystemExit("a test file was run")

"""!
scenario: library
"""

def test_late_return(x, judge):
    """!
    query: |
        I am returning L1 late.
    user_context: You will pay the fine.
    init:
      library:
        data_patch:
          loans:
            - {id: L1, status: out, tags: [book], note: "", due: "2025-10-01", shelf: "1.1"}
            - {id: L2, status: out, tags: [book, rare], note: "", due: null, shelf: A}
        golden_test_case:
          tool_interactions:
            - {tool: loans_get, parameters: {id: L1}}
            - {tool: fines_api, parameters: {action: charge, amount: "2.50"}}
            - tool: loans_update
              parameters: {id: L1, item: {status: =back, tags: [late, book], note: Fined., shelf: "1.10"}}
        rubrics_yesno: [A rubric that this test never asks.]
    """
    validate_database(x)

def test_question(x, judge):
    """!
    query: When do you open?
    init:
      library:
        data_patch: {loans: [{id: L3, status: out}]}
        golden_test_case: {tool_interactions: [{tool: search_policy, parameters: {query: opening}}]}
        rubrics_yesno: ["Does it give the hour?"]
    """
    validate_database(x)
    validate_rubrics_yesno(x, judge)

def test_outside_the_release(x):
    """!
    history: whatever
    """
''',
}


def write_checkout(folder, *replacements):
    """Each replacement is a file, its old text and its new."""
    files = dict(FILES)
    for name, old, new in replacements:
        assert old in files[name]
        files[name] = files[name].replace(old, new, 1)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
