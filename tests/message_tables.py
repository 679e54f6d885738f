"""The security page's tables, from the declarations. scripts/message-tables writes them."""

import importlib.util
import re

from tests.running import ROOT
from vfl.protocols import ALL
from vfl.report.leakage import message_table
from vfl.run.messages import prediction_messages, screening_messages, training_messages
from vfl.serving import messages as serving

PAGE = ROOT / "docs" / "security.md"


def remote_layer_messages():
    """Loaded by its path, since the package around it needs PyTorch."""
    spec = importlib.util.spec_from_file_location("messages", ROOT / "vfl" / "nn" / "messages.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.MESSAGES


def with_current_tables(page):
    named = {
        f"{each.name} ({each.variant_name})" if each.variant else each.name: each for each in ALL
    }
    tables = {
        "training": {name: training_messages(each) for name, each in named.items()},
        "prediction": {name: prediction_messages(each) for name, each in named.items()},
        "serving": {"serving": serving.MESSAGES},
        "screening": {"screening": screening_messages()},
        "vfl.nn": {"vfl.nn": remote_layer_messages()},
    }
    for name, uses in tables.items():
        start = f"<!-- Written by scripts/message-tables: {name} -->\n\n"
        page, count = re.subn(
            re.escape(start) + r"(\|.*\n)+", f"{start}{message_table(uses)}\n", page
        )
        assert count == 1, name
    return page


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text()))
