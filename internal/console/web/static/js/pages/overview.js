// An application's first page: what is blocked now, and by which rule.

import { appPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, percent } from "../core/format.js";
import { t } from "../core/i18n.js";
import { live } from "../core/live.js";
import { appHref, route } from "../core/route.js";
import { addRuleButton, ruleActions } from "../rules/actions.js";
import { summary, target } from "../rules/list.js";
import { icon } from "../ui/icon.js";
import { badge, card, loaded, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { charts, rangePicker, reading, resourceLink, tiles } from "../ui/traffic.js";
import { breakersCard } from "./breakers.js";
import { eventList } from "./events.js";
import { linkSteps } from "./link.js";

const MOST_BLOCKED = 10;

export function overviewPage(app) {
  return loaded(live(appPath(app)), (data) => {
    const about = t("overview.about", { instances: t("count.instances", { n: data.instances }), rules: t("count.rules", { n: data.rules }), revision: data.revision });
    const head = pageHead(t("page.overview"), about, rangePicker(), addRuleButton(app));
    // An application that has gone quiet still has a history worth charting.
    if (data.instances + data.dead === 0) return [head, linkSteps(app), data.revision > 0 && charts(app)];
    const traffic = trafficOf(app, data);
    return [
      head,
      traffic && tiles(traffic),
      data.instances > 0 && blockingCard(app),
      charts(app),
      breakersCard(app),
      card(t("overview.events"), loaded(reading(app, "events", { limit: 6 }), ({ events }) => eventList(app, events)),
        h("a", { href: appHref(app, "events") }, t("overview.allEvents"))),
    ];
  });
}

function trafficOf(app, fleet) {
  const { instance } = route().query;
  return instance ? live(appPath(app, "instances")).data?.instances.find(({ name }) => name === instance)?.traffic : fleet.traffic;
}

function blockingCard(app) {
  const resources = reading(app, "resources", { sort: "blocked", limit: MOST_BLOCKED });
  const statuses = reading(app, "rules/status");
  const more = resources.data?.resources[MOST_BLOCKED - 1]?.traffic.blocked > 0;
  return card(t("overview.blocking"), loaded(resources, (data) => loaded(statuses, ({ rules }) => {
    const rows = [...blockedRows(data.resources, rules), ...shadowRows(rules)];
    return [
      rows.every((row) => row.shadow) && h("p.all-clear", icon("check"), t("overview.allClear")),
      rows.length > 0 && blockingTable(app, rows),
    ];
  })), more && h("a", { href: appHref(app, "resources", { sort: "-blocked" }) }, t("overview.allBlocked")));
}

function blockedRows(resources, rules) {
  const byID = new Map(rules.toReversed().map((status) => [status.id, status]));
  return resources.flatMap((resource) => resource.blocking.filter((by) => !by.shadow).map((by) => ({
    ...by,
    resource: resource.name,
    status: byID.get(by.rule),
    share: Math.min(1, by.rate / (resource.traffic.passed + resource.traffic.blocked || by.rate)),
  }))).sort((a, b) => b.rate - a.rate);
}

function shadowRows(rules) {
  return rules.filter(({ rule, rate }) => rule.shadow && rate > 0).slice(0, MOST_BLOCKED)
    .map((status) => ({ rule: status.id, rate: status.rate, shadow: true, status }));
}

function blockingTable(app, rows) {
  const share = (row) => h("div.share", h("span.meter", { vars: { share: row.share } }), percent(row.share));
  return table({
    id: "blocking",
    rows,
    ranked: true,
    stacked: true,
    key: (row) => JSON.stringify([row.resource, row.rule, row.kind]),
    columns: [
      { label: t("resource"), class: "lead", cell: (row) => (row.shadow ? target(app, row.status) : resourceLink(app, row.resource)) },
      { label: t("traffic.blocked"), numeric: true, class: "rate", cell: (row) => h("b", { class: row.shadow ? "muted" : "blocked" }, t("rate", { rate: number(row.rate) })) },
      { label: t("overview.share"), cell: (row) => (row.shadow ? badge(t("overview.shadowOnly"), "shadow", t("hint.shadow")) : share(row)) },
      { label: t("overview.by"), class: "text", cell: (row) => (row.status ? summary(row.status) : row.rule || t(row.kind === "custom" ? "kind.custom" : "forced.open")) },
      { hiddenLabel: t("actions"), class: "buttons", cell: (row) => row.status && ruleActions(app, row.status, { removable: false }) },
    ],
  });
}
