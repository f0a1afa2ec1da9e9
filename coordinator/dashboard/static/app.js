// The frame: signing in, and which view the address's fragment names.

import { emit, recall, signIn, signOut, useEvent, useLive } from "./api.js";
import { Costs } from "./costs.js";
import { Device, Devices } from "./devices.js";
import { Hardware } from "./hardware.js";
import { Heads } from "./heads.js";
import { History } from "./history.js";
import { ignoreDoubleClicks, keepFocus } from "./input.js";
import { Labels } from "./labels.js";
import { Overview } from "./overview.js";
import { Dialog, Pending } from "./parts.js";
import { prose } from "./prose.js";
import { Rounds, Timeline } from "./rounds.js";
import { Tokens } from "./tokens.js";
import { html, render, useEffect, useRef, useState } from "./vendor/htm-preact.js";

const NOTICE_MS = 7000;

const SECTIONS = [
  { path: "", title: "Overview", List: Overview },
  { path: "rounds", title: "Rounds", List: Rounds, One: Timeline },
  { path: "labels", title: "Labels", List: Labels },
  { path: "devices", title: "Devices", List: Devices, One: Device },
  { path: "costs", title: "Costs", List: Costs },
  { path: "hardware", title: "Hardware", List: Hardware },
  { path: "heads", title: "Heads", List: Heads },
  { path: "history", title: "History", List: History },
  { path: "tokens", title: "Tokens", List: Tokens },
];

function readRoute() {
  const [, path, id, search] = location.hash.match(/^#\/(\w*)(?:\/(\d+))?(?:\?(.*))?$/) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  const section = SECTIONS.find((section) => section.path === path) ?? SECTIONS[0];
  return { section, id: section.One && id, query: { ...query, page: Math.max(1, parseInt(query.page) || 1) } };
}

/** Sign in from `#token=…`, which must not stay in the address bar. Resolves to what went wrong, if anything. */
async function takeToken() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  if (token === undefined) return "";
  history.replaceState(null, "", location.pathname + location.search);
  return signIn(token).then(() => "", (error) => error.message);
}

const Brand = () => html`<a class="brand" href="#/"><img src="static/icon.svg" alt="" width="26" height="26" />Edgewit</a>`;

function SignIn({ problem }) {
  function submit(event) {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim()).catch((error) => signOut(error.message));
  }
  const field = useRef();
  useEffect(() => field.current.focus(), []);
  return html`
    <main class="page">
      <form class="card stack sign-in" onSubmit=${submit}>
        <${Brand} />
        <h1>Sign in</h1>
        <label>Operator token <input ref=${field} name="token" type="password" autocomplete="current-password" required /></label>
        <p class="notice bad" role="alert">${prose(problem)}</p>
        <button class="primary">Sign in</button>
        <p class="small muted">
          It was printed when the run was made. For a new one, run <code>edgewit coordinator token DIR --role operator</code>.
        </p>
      </form>
    </main>`;
}

function Overlays() {
  const [question, setQuestion] = useState(null);
  const [notice, setNotice] = useState(null);
  useEvent("ask", setQuestion);
  useEvent("notice", setNotice);
  useEffect(() => {
    const timer = setTimeout(setNotice, NOTICE_MS, null);
    return () => clearTimeout(timer);
  }, [notice]);
  const close = () => setQuestion((open) => (open === question ? null : open));
  return html`
    ${question && html`<${Dialog} key=${question} question=${question} close=${close} />`}
    <div role="status">${notice && html`<p class="toast notice ${notice.tone}">${prose(notice.text)}</p>`}</div>`;
}

function Dashboard() {
  const { data: status, error } = useLive("status");
  const [{ section, id, query }, setRoute] = useState(readRoute);
  const main = useRef();
  useEvent("moved", () => {
    setRoute(readRoute());
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  useEffect(() => {
    document.title = `${section.title} · Edgewit`;
  }, [section]);
  function change(values) {
    history.replaceState(null, "", `#/${section.path}${id ? `/${id}` : ""}?${new URLSearchParams({ ...query, ...values })}`);
    setRoute(readRoute());
  }
  const View = id ? section.One : section.List;
  return html`
    <header class="bar">
      <div class="page">
        <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
        <${Brand} />
        <nav aria-label="Views">
          ${SECTIONS.map(({ path, title }) => html`<a href="#/${path}" aria-current=${path === section.path ? "page" : null}>${title}</a>`)}
        </nav>
        <button class="quiet" onClick=${() => signOut()}>Sign out</button>
      </div>
    </header>
    <main class="page stack" ref=${main} tabindex="-1">
      <p class="notice bad" role="alert">${error ? prose(`${error} This page is out of date until it is back.`) : null}</p>
      ${status
        ? html`<${View} key="${section.path}/${id}" status=${status} id=${id} query=${query} change=${change} />`
        : !error && html`<${Pending} />`}
    </main>
    <${Overlays} />`;
}

function App({ firstProblem }) {
  const [{ problem }, setSession] = useState({ problem: firstProblem });
  useEvent("session", (problem) => setSession({ problem }));
  return recall("token") ? html`<${Dashboard} />` : html`<${SignIn} problem=${problem} />`;
}

addEventListener("hashchange", async () => {
  const problem = await takeToken();
  if (problem) signOut(problem);
  else emit("moved");
});
ignoreDoubleClicks();
keepFocus();
render(html`<${App} firstProblem=${await takeToken()} />`, document.getElementById("app"));
