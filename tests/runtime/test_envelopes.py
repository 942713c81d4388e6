"""A decorated tool that hands on an MCP result as it came."""

import json

import pytest
from mcp.types import CallToolResult, TextContent

from govern import Denied, Governor

CLAIM = {"billed": 80}
TEXT = [TextContent(type="text", text=json.dumps(CLAIM))]


def paying(result, check="args.amount <= claim.billed"):
    rule = {"id": "share", "text": "Pay no more.", "tool": "pay", "given": {"claim": {"tool": "get"}}}
    gov = Governor({"constraints": [rule | {"check": check}]}, ":memory:")

    def pay(amount):
        with gov.run(agent="desk"):
            assert gov.tool(lambda: result, name="get")() is result
            return gov.tool(lambda amount: "Paid.", name="pay")(amount)

    return pay


@pytest.mark.parametrize("form", [lambda result: result, lambda result: result.model_dump(by_alias=True)])
@pytest.mark.parametrize("fields", [{"content": TEXT}, {"content": [], "structured_content": CLAIM}])
def test_a_check_reads_the_record_in_it(fields, form):
    pay = paying(form(CallToolResult(**fields)))
    assert pay(80) == "Paid."
    with pytest.raises(Denied, match="billed"):
        pay(81)


def test_a_check_may_still_name_its_own_fields():
    result = {"content": [], "structuredContent": CLAIM}
    assert paying(result, "args.amount <= claim.structuredContent.billed")(80) == "Paid."


def test_an_error_is_no_evidence():
    with pytest.raises(Denied, match="is a failure"):
        paying(CallToolResult(content=TEXT, is_error=True))(80)
