import type { ComponentChildren } from "preact";
import type { Status } from "../data/types";
import { number } from "./format";

export function Card(props: {
  title: string;
  hint?: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <div>
          <h2>{props.title}</h2>
          {props.hint && <p class="muted">{props.hint}</p>}
        </div>
        {props.tools && <div class="tools">{props.tools}</div>}
      </header>
      {props.children}
    </section>
  );
}

export function StatusBadge({ status, isHanging }: { status: Status; isHanging?: boolean }) {
  const word = isHanging ? "hanging" : status;
  return <span class={`status ${word}`}>{word}</span>;
}

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: `var(--${colour})` }} />;
}

/** For what may be wider than the window. The keyboard can scroll it too. */
export function Scrolls({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y: a group that scrolls has to take the focus
    <div class="scrolls" role="group" aria-label={label} tabIndex={0}>
      {children}
    </div>
  );
}

/** The server's sentences mark names and commands with backticks. */
export function Prose({ text }: { text: string }) {
  return (
    <>
      {text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </>
  );
}

export function Meter({ fraction, colour = "accent" }: { fraction: number; colour?: string }) {
  return (
    <span class="meter">
      <span
        style={{
          width: `${100 * Math.min(Math.max(fraction, 0), 1)}%`,
          background: `var(--${colour})`,
        }}
      />
    </span>
  );
}

export interface Bar {
  label: string;
  value: number;
  text?: string;
  colour?: string;
  link?: string;
}

export function Bars({ bars, most }: { bars: Bar[]; most?: number }) {
  const scale = most ?? Math.max(...bars.map(({ value }) => Math.abs(value)));
  return (
    <div class="bars">
      {bars.map(({ label, value, text, colour, link }, index) => (
        <div key={index}>
          {link ? <a href={link}>{label}</a> : <span>{label}</span>}
          <Meter
            fraction={Math.abs(value) / scale || 0}
            colour={colour ?? (value < 0 ? "warm" : "accent")}
          />
          <span class="number">{text ?? number(value)}</span>
        </div>
      ))}
    </div>
  );
}
