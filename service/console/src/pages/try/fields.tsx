// The fields of the Try page.

import { useEffect, useRef } from "react";
import type { Argument, Values } from "../../logic/schema_form";
import type { Param } from "../../server/messages";
import { Field } from "../../widgets/controls";

interface FileFieldProps {
  label: string;
  isRequired?: boolean;
  file?: File;
  onChange: (file?: File) => void;
}

/** It shows `file`, also one that was chosen on an earlier visit. */
export function FileField({ label, isRequired, file, onChange }: FileFieldProps) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const chosen = new DataTransfer();
    if (file) chosen.items.add(file);
    if (input.current) input.current.files = chosen.files;
  }, [file]);
  return (
    <div className="file">
      <Field label={label}>
        <input
          ref={input}
          type="file"
          required={isRequired}
          onChange={(event) => onChange(event.target.files?.[0])}
        />
      </Field>
      {file && (
        <button type="button" onClick={() => onChange()}>
          Remove
        </button>
      )}
    </div>
  );
}

interface ArgumentProps {
  argument: Argument;
  value: Values[string];
  onChange: (value: Values[string]) => void;
}

export function ArgumentField({ argument, value, onChange }: ArgumentProps) {
  const { name, kind, choices, isRequired, hint } = argument;
  const label = isRequired ? name : `${name} (optional)`;
  if (kind === "file") {
    const file = value instanceof File ? value : undefined;
    return <FileField label={label} isRequired={isRequired} file={file} onChange={onChange} />;
  }
  const bound = {
    value: typeof value === "string" ? value : "",
    required: isRequired && kind !== "text",
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  return (
    <Field label={label} hint={hint}>
      {kind === "choice" ? (
        <select {...bound}>
          <option value="" />
          {choices.map((json) => (
            <option key={json} value={json}>
              {json.replace(/^"(.+)"$/, "$1")}
            </option>
          ))}
        </select>
      ) : kind === "json" ? (
        <textarea rows={2} spellCheck={false} {...bound} />
      ) : (
        <input inputMode={kind === "number" ? "decimal" : "text"} {...bound} />
      )}
    </Field>
  );
}

interface ParamProps {
  param: Param;
  value?: string;
  onChange: (value: string) => void;
}

export const ParamField = ({ param, value = param.defaultValue, onChange }: ParamProps) => (
  <Field label={param.name} hint={param.pattern !== "(?s).*" && `It must match ${param.pattern}`}>
    <input
      required={param.required}
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  </Field>
);
