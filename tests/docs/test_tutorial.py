from tests.cli.pages import work_through
from tests.cli.terminal import Shell


def test_the_tutorial_works_as_written_even_if_the_graph_is_saved_during_the_deliveries(tmp_path):
    def save_the_graph(line):
        if line == "{'deliver': {'delivered': ['design']}}":
            graph = shell.folder / "graph.py"
            graph.write_text(graph.read_text() + "# Edited.\n")

    with Shell(tmp_path) as shell:
        work_through("tutorial.md", shell, save_the_graph)
        newest = shell.pipe("runs", "--json", "--limit", "1")
    assert '"attempt": 2' in newest.stdout
