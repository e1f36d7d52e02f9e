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

export function StatusBadge({ status }: { status: Status }) {
  return <span class={`status ${status}`}>{status}</span>;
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
}

export function Bars({ bars, most }: { bars: Bar[]; most?: number }) {
  const scale = most ?? Math.max(...bars.map(({ value }) => Math.abs(value)));
  return (
    <div class="bars">
      {bars.map(({ label, value, text, colour }, index) => (
        <div key={index}>
          <span class="clipped" title={label}>
            {label}
          </span>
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
