"""Keeping, editing and retrying chats, and their settings."""

import pytest

from tests.web.actions import expect, photograph, send


@pytest.fixture
def server(page, scripted_server):
    page.goto(scripted_server.url)
    return scripted_server


def talk(page, server, question, answer):
    server.say(answer)
    send(page, question)
    expect(page.locator(".answer").last).to_have_text(answer)
    expect(page.locator("#send")).to_have_text("Send")


def expect_turns(page, *texts):
    expect(page.locator(".question p, .answer")).to_have_text(list(texts))


def test_chats_outlive_a_reload_until_they_are_deleted(page, server, tmp_path):
    talk(page, server, "One?", "Uno")
    talk(page, server, "Two?", "Dos")
    assert "Uno" in server.prompt()
    page.get_by_role("button", name="New chat").click()
    talk(page, server, "<i>Three?", "Tres")
    assert "Uno" not in server.prompt()
    expect(page.get_by_role("link")).to_have_text(["<i>Three?", "One?"])
    page.reload()
    expect_turns(page, "<i>Three?", "Tres")
    page.get_by_role("link", name="One?").click()
    expect_turns(page, "One?", "Uno", "Two?", "Dos")
    photograph(page, tmp_path, "chats", panel="Chats")

    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Delete One?").click()
    expect(page.get_by_role("link")).to_have_text(["<i>Three?"])
    page.go_back()
    page.reload()
    expect(page.get_by_role("link")).to_have_text(["<i>Three?"])
    expect(page.locator("#welcome")).to_be_visible()


def test_edits_and_retries_keep_the_earlier_versions(page, server, tmp_path):
    talk(page, server, "One?", "Uno")
    talk(page, server, "Two?", "Dos")
    server.say("Zwei")
    page.get_by_role("button", name="Retry").last.click()
    expect_turns(page, "One?", "Uno", "Two?", "Zwei")
    assert "Dos" not in server.prompt()

    server.say("Cero")
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_role("textbox", name="Question").fill("Zero?")
    photograph(page, tmp_path, "edit")
    page.get_by_role("button", name="Ask again").click()
    expect_turns(page, "Zero?", "Cero")
    assert "One?" not in server.prompt()

    page.reload()
    page.get_by_role("button", name="Earlier version").click()
    expect_turns(page, "One?", "Uno", "Two?", "Zwei")
    page.get_by_role("button", name="Earlier version").last.click()
    talk(page, server, "Three?", "Tres")
    assert "Dos" in server.prompt()
    assert "Zwei" not in server.prompt()


def test_two_tabs_in_one_chat_lose_nothing(page, server):
    talk(page, server, "One?", "Uno")
    other = page.context.new_page()
    other.goto(page.url)
    expect_turns(other, "One?", "Uno")
    talk(page, server, "Two?", "Dos")
    talk(other, server, "Three?", "Tres")
    page.reload()
    expect_turns(page, "One?", "Uno", "Three?", "Tres")
    page.get_by_role("button", name="Earlier version").click()
    expect_turns(page, "One?", "Uno", "Two?", "Dos")


def test_a_browser_that_stores_nothing_still_chats(page, server):
    page.add_init_script("indexedDB.open = () => { throw new Error('no room'); }")
    page.reload()
    talk(page, server, "One?", "Uno")
    expect(page.locator("#storage-trouble")).to_contain_text("not keeping your chats: no room")


def test_settings(page, server, tmp_path):
    def sent(question):
        with page.expect_request("**/chat/completions") as request:
            talk(page, server, question, f"Yes, {question}")
        body = request.value.post_data_json
        return {key: body[key] for key in body.keys() - {"model", "messages", "stream", "reasoning_format"}}

    assert sent("plain") == {}
    page.get_by_role("button", name="Settings").click()
    values = {"Temperature": 0, "Top-k": 7, "Top-p": 0.5, "Min-p": 0.25, "Repeat penalty": 1.5}
    values |= {"Presence penalty": -1, "Max tokens": 99, "Seed": 3, "System prompt": "Be brief."}
    for label, value in values.items():
        page.get_by_label(label).fill(str(value))
    page.get_by_label("Reasoning").select_option("low")
    photograph(page, tmp_path, "settings")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#settings")).to_have_class("changed")
    fields = {"temperature": 0, "top_k": 7, "top_p": 0.5, "min_p": 0.25, "repeat_penalty": 1.5}
    fields |= {"presence_penalty": -1, "max_tokens": 99, "seed": 3, "reasoning_effort": "low"}
    assert sent("set") == fields
    assert "system\nBe brief." in server.prompt()

    page.goto(server.url)
    expect(page.locator("#settings")).to_have_class("changed")
    assert sent("inherited") == fields
    for button, expected in [("Cancel", fields), ("Save", {})]:
        for name in ("Settings", "Clear", button):
            page.get_by_role("button", name=name).click()
        assert sent(button) == expected
    assert "Be brief." not in server.prompt()
