"""The look of a profile's page."""

import re

from fleetfeed.dataset.profiling.charts import BEFORE, NOW

_RULES = """
& { --now: NOW; --before: BEFORE; --faint: #667085; --line: #e4e7ec; background: #f6f7f9;
  color: #101828; max-width: 1240px; margin: auto; padding: 20px 24px;
  font: 14px/1.4 Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif }
& h1, & h2, & h3, & h4, & p { margin: 0; color: inherit }
& h1 { font-size: 24px; font-weight: 700; letter-spacing: -0.02em }
& header { display: flex; flex-wrap: wrap; gap: 8px 32px; align-items: center; margin: 0 2px 16px }
& header > :first-child { margin-right: auto }
& header p, & .note, & .was, & small, & summary { color: var(--faint) }
& .source { border-left: 4px solid var(--now); padding-left: 10px; max-width: 340px }
& .source.before { border-color: var(--before) }
& .source p { font-size: 12px; overflow-wrap: anywhere }
& section { background: #fff; border: 1px solid var(--line); border-radius: 10px;
  padding: 14px 18px; margin-bottom: 12px; overflow-x: auto; break-inside: avoid }
& table { width: 100%; margin: 0; border-collapse: collapse; table-layout: auto; color: inherit;
  font-size: 13px }
& table tr { background: none !important }
& table th, & table td { padding: 3px 0 3px 12px; text-align: left; white-space: nowrap }
& table th:first-child, & table td:first-child { padding-left: 0 }
& th, & h4 { color: var(--faint); font-size: 12px; font-weight: 500 }
& h4 { padding: 3px 0 }
& td { border-top: 1px solid #f0f2f5; font-variant-numeric: tabular-nums }
& bdi { font-variant-numeric: normal }
& .overview td { padding-block: 6px }
& .overview td:first-child { white-space: normal; overflow-wrap: anywhere; min-width: 8em }
& a { color: inherit; font-weight: 600; text-decoration: none }
& a:hover { text-decoration: underline }
& mark { background: #fee4e2; color: #b42318; font-weight: 600; padding: 1px 5px;
  border-radius: 4px }
& .note { font-size: 12px; margin-top: 10px }
& .note b { font-weight: 600 }
& h2, & h3 { display: flex; flex-wrap: wrap; align-items: center; gap: 2px 8px;
  margin-bottom: 6px; font-size: 17px; font-weight: 600; overflow-wrap: anywhere }
& h3 { font-size: 14px; margin-top: 10px; padding-top: 10px; border-top: 1px dashed var(--line) }
& h2 .drift, & h3 .drift { margin-left: auto }
& summary { cursor: pointer; font-size: 12px; display: list-item }
& .type { font: 12px ui-monospace, Menlo, Consolas, monospace; color: #475467;
  background: #f2f4f7; padding: 2px 6px; border-radius: 4px }
& .drift { display: inline-flex; align-items: center; gap: 8px; font-size: 13px; font-weight: 400;
  color: var(--faint); --level: #98a2b3 }
& .drift b { font-weight: 600 }
& .drift.notable { --level: #9f5fe0; color: #6d28b5 }
& .drift.severe { --level: #e5484d; color: #b42318 }
& .meter { width: 72px; height: 7px; border-radius: 4px; background: #eef0f4; overflow: hidden }
& .meter i { display: block; height: 100%; background: var(--level) }
& .panels { display: grid; gap: 10px 32px;
  grid-template-columns: repeat(auto-fit, minmax(min(300px, 100%), 1fr)) }
& .panels th:not(:first-child), & .figures td:not(:first-child) { text-align: right }
& .panels th.before { color: #b26a00 }
& .panels th.now { color: var(--now) }
& .figures td { white-space: normal }
& small { display: block; padding-left: 12px; font-size: 12px }
& .frequent td:first-child { width: 100%; max-width: 0; overflow: hidden; text-overflow: ellipsis }
& .frequent td > span { display: inline-block; min-width: 3.4em; text-align: right }
& .frequent td > i { display: inline-block; width: 40px; margin-left: 6px }
& .frequent i i { display: block; height: 9px; border-radius: 2px; background: var(--now) }
& .frequent i i.before { background: var(--before) }
& .some { font-size: 13px; line-height: 1.8; white-space: nowrap; overflow: hidden;
  text-overflow: ellipsis }
& svg + h4 { margin-top: 10px }
& svg { display: block; width: 100%; max-width: 480px; height: auto; overflow: visible }
& svg text { font-family: inherit !important }
"""
STYLE = re.sub(
    r"&|NOW|BEFORE",
    lambda word: {"&": ".fleetfeed-profile", "NOW": NOW, "BEFORE": BEFORE}[word[0]],
    _RULES,
)
