"""What a user does on the app's page, for the tests that drive it in a browser."""

import time


def load(page, address):
    page.goto(address)
    page.wait_for_selector("body[data-ready]")
    return page


def upload(app, files):
    """Returns once the page has said how it went, and shows the files that it took."""
    app.evaluate("uploaded.textContent = ''")
    with app.expect_response(lambda answer: "/api/files" in answer.url and "Uploaded" in app.inner_text("#uploaded")):
        app.set_input_files("#upload", [{"name": name, "mimeType": "", "buffer": body} for name, body in files.items()])


def ticks(app, *names):
    """Waits until just these are ticked."""
    found = "[...document.querySelectorAll('#files :checked')].map(tick => tick.value).join()"
    deadline = time.monotonic() + 60
    while app.evaluate(found) != ",".join(names) and time.monotonic() < deadline:
        app.wait_for_timeout(50)
    return app.evaluate(found) == ",".join(names)


def enter(app, form, **values):
    for name, value in values.items():
        control = app.locator(f"#{form} [name={name}]")
        if not control.is_visible():
            app.locator(f"#{form} details", has=app.locator(f"[name={name}]")).locator("summary").click()
        text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
        (control.select_option if control.locator("option").count() else control.fill)(text)


def press(app, button):
    app.get_by_role("button", name=button, exact=True).click()


def start(app, button):
    number = app.locator(".job").count() + 1
    press(app, button)
    (job := app.locator(f".job:nth-last-child({number})")).wait_for()
    return app.locator(f"[id='{job.get_attribute('id')}']")


def ended(job):
    job.and_(job.page.locator(":not(.running)")).wait_for()
    return job


def finish(app, button):
    return ended(start(app, button))


def refusal(app, form):
    return app.locator(f"#{form} .error:not(:empty)").inner_text()


def opened_by(app, control):
    with app.context.expect_page() as opening:
        control.click()
    return opening.value
