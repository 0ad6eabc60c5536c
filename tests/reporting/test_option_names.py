from dataclasses import replace

import pytest
from small_models import fitted

import upliftrec as ur
from upliftrec.ranking.plan import Plan
from upliftrec.reporting.facts import gather
from upliftrec.reporting.report import Report
from upliftrec.spelling import as_flags


def test_a_report_spells_options_as_its_caller_does():
    facts = gather(fitted("mtef"), Plan(), None, None, None)
    verdict = replace(facts.policy_value.verdict, reason="Try `jitter=0.1`.")
    facts = replace(facts, policy_value=facts.policy_value._replace(verdict=verdict))
    html = Report(facts, "").html
    for option in ("log=", "for_user=&#34;ID&#34;", "jitter=0.1"):
        assert f"<code>{option}</code>" in html
    with as_flags():
        page = Report(facts, "")
        for option in ("--log", "--for-user ID", "--jitter"):
            assert f"<code>{option}</code>" in page.html
        with pytest.raises(ur.InputError, match=r"Try --jitter 0\.1"):
            page.plot_gain()
