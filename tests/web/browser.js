// Real browsers, and a page that is driven by what a person sees on it.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import puppeteer from "puppeteer-core";
import { eventually, temporaryFolder } from "./harness.js";

// Neither browser can look up a name, so nothing leaves the machine.
export const BROWSERS = {
  Chromium: {
    executablePath: "/usr/bin/chromium",
    args: [
      "--no-sandbox",
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  },
  Firefox: {
    browser: "firefox",
    executablePath: "/usr/bin/firefox-esr",
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.proxy.type": 0,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
    },
  },
};

export const launchBrowser = (name) =>
  puppeteer.launch({ ...BROWSERS[name], acceptInsecureCerts: true, timeout: 120_000 });

/** Runs in the page. While a dialog is open, only what is in it can be used. */
function findControl(selector, name) {
  const scope = document.querySelector("dialog[open]") ?? document;
  const found = [...scope.querySelectorAll(selector)].find(
    (each) => each.textContent.trim().replace(/ \(.*\)$/, "") === name,
  );
  return found?.control ?? found;
}

/** Runs in each new page. */
function observe() {
  addEventListener("securitypolicyviolation", ({ violatedDirective, blockedURI }) =>
    reportError(new Error(`${violatedDirective} ${blockedURI}`)),
  );
  window.announced = "";
  const note = () => (window.announced += document.querySelector(".toast")?.textContent ?? "");
  new MutationObserver(note).observe(document, {
    subtree: true,
    childList: true,
    characterData: true,
  });
}

class ConsolePage {
  constructor(page, url, downloads) {
    Object.assign(this, { page, url, downloads, keyboard: page.keyboard });
  }

  evaluate = (...args) => this.page.evaluate(...args);
  text = () => this.evaluate(() => document.body.innerText);
  texts = (selector) => this.page.$$eval(selector, (all) => all.map((each) => each.textContent));
  focused = () => this.evaluate(() => document.activeElement.textContent);

  /** Returns once the old page has gone. */
  go = (hash) =>
    this.evaluate(
      (to) =>
        new Promise((resolve) => {
          if (location.hash === to) resolve();
          addEventListener("hashchange", () => setTimeout(resolve), { once: true });
          location.hash = to;
        }),
      hash,
    );

  until = (probe, what) =>
    eventually(probe, async () => `${what ?? probe}, on this page:\n${await this.text()}`);

  async sees(...patterns) {
    const matches = (text, pattern) => pattern.test?.(text) ?? text.includes(pattern);
    for (const pattern of patterns)
      await this.until(async () => matches(await this.text(), pattern), pattern);
  }

  /** Waits for an announcement, also one that has come and gone. */
  hears = (text) =>
    this.until(() => this.evaluate((part) => window.announced.includes(part), text), text);

  loses = (text) => this.until(async () => !(await this.text()).includes(text), `no ${text}`);

  find = (selector, name) =>
    this.until(
      async () => (await this.page.evaluateHandle(findControl, selector, name)).asElement(),
      name,
    );

  /** Clicks a button or a link. It tries again if a live figure has moved or replaced that. */
  push = (name, count = 1) =>
    this.until(async () => {
      const control = await this.find("button, a", name);
      await control.evaluate((element) => {
        window.wasHit = false;
        element.addEventListener("click", () => (window.wasHit = true));
      });
      await control.click({ count }).catch(() => {});
      return this.evaluate(() => window.wasHit);
    }, name);

  field = (label) => this.find("label", label);
  valueOf = async (label) => (await this.field(label)).evaluate(({ value }) => value);
  choose = async (label, value) => (await this.field(label)).select(value);
  attach = async (label, path) => (await this.field(label)).uploadFile(path);

  async fill(label, text) {
    await (await this.field(label)).evaluate((input) => (input.focus(), input.select()));
    await this.keyboard.type(text);
  }

  /** With the keyboard alone. */
  async tabTo(name) {
    for (let i = 0; i < 60 && (await this.focused()) !== name; ++i)
      await this.keyboard.press("Tab");
    assert.equal(await this.focused(), name);
  }

  async signIn(token) {
    await this.fill("Token", token);
    await this.keyboard.press("Enter");
  }

  async paste() {
    const area = await this.page.evaluateHandle(() =>
      document.body.appendChild(document.createElement("textarea")),
    );
    await area.focus();
    await this.keyboard.down("Control");
    await this.keyboard.press("v");
    await this.keyboard.up("Control");
    const text = await this.until(() => area.evaluate(({ value }) => value));
    await area.evaluate((element) => element.remove());
    return text;
  }

  /** Waits until the browser has saved that file, with those bytes. */
  saves(name, content) {
    const path = join(this.downloads, name);
    return eventually(
      () => existsSync(path) && readFileSync(path).equals(Buffer.from(content)),
      () => `${name}, among ${readdirSync(this.downloads)}`,
    );
  }

  async checkAccessible() {
    if (!(await this.evaluate(() => "axe" in window))) await this.evaluate(`${axe.source};0`);
    const faults = await this.evaluate(async () => [
      ...(await window.axe.run()).violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
      ...[document.documentElement, ...document.querySelectorAll(".card, dialog")]
        .filter((each) => each.scrollWidth > each.clientWidth)
        .map((each) => `too wide: ${each.innerText.slice(0, 40)}`),
    ]);
    assert.deepEqual(faults, [], this.page.url());
  }
}

/** Opens the console at `site.url`. The test fails if the page throws or breaks its policy. */
export async function openConsole(
  test,
  browser,
  site,
  hash = "",
  { width = 1280, isDark, zone = "UTC" } = {},
) {
  const downloadPath = temporaryFolder(test);
  const context = await browser.createBrowserContext({
    downloadBehavior: { policy: "allow", downloadPath },
  });
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.evaluateOnNewDocument(observe);
  await page.setViewport({ width, height: 900 });
  await page.emulateTimezone(zone);
  if (isDark) await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  await page.goto(`${site.url}/${hash}`);
  return new ConsolePage(page, site.url, downloadPath);
}
