"""What the console's tests say and do again and again."""


def inventory(node, rack, devices=("0", "1")):
    return {"type": "node", "node": node, "rack": rack, "devices": list(devices)}


def fault(node, level="SeparateNPU", **fields):
    return {"node": node, "code": "broken", "level": level, **fields}


def card(page, title):
    return page.locator("main section").filter(has=page.get_by_role("heading", name=title))


def fill_order(page, button, reason, within=None, **fields):
    (within or page).get_by_role("button", name=f"{button}…").first.click()
    form = page.get_by_role("dialog")
    for name, value in {**fields, "reason": reason}.items():
        field = form.locator(f"[name={name}]")
        (field.select_option if name == "ok" else field.fill)(value)
    return form


def give_order(page, button, reason, within=None, **fields):
    form = fill_order(page, button, reason, within, **fields)
    form.get_by_role("button", name=button).click()
    return form


def go_to(page, place):
    """Another page of the same cluster."""
    page.evaluate("place => location.hash = location.hash.split('/', 2).join('/') + '/' + place", place)


def orders(cluster):
    return [entry for entry in cluster.get("/entries")["items"] if entry.get("source") == "console"]
