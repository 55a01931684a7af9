"""Printing Markdown tables."""


def print_header(title, columns):
    print(f"\n{title}\n\n| {columns} |\n|---{'|--:' * columns.count('|')}|")


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
