package topicfilter

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

var generated = flag.Int("expressions", 4000, "how many generated expressions to compare with Java")

var names = strings.Fields(`a b A aa ab ba bb aA aaa aab aba abb abab aabb a.b a-b a_b a1 1 - . _ ] &
	orders Orders orders.eu ordersXeu orders-test logs logs.logs logs.audit`)

// evaluable must all be evaluated, not refused.
var evaluable = strings.Fields(`.* orders\.eu|logs orders.eu (?!orders).* .*(?<!-test) (?=.*s)o.* .*(?<=s|eu)
	.*(?<=[a-z]{2}) (\w+)\.\1 (?<n>a|b)\k<n> (?i)(a)\1 a*+a a*+b a++b? (?>a|ab)b (ab)?+ab .*?b
	[a-z&&[^b]]+ [a-c&&b-d]+ [a[b]]+ []a] [^]a] [a-] [\w-.]+ [\Qa-b\E]+ \Qa.b\E \Qa.b a\Q\E+
	\p{Alnum}+ \P{Alpha} \p{Lower}+ \p{Punct} \pL+ \p{IsLu}.* [\p{Digit}a]+ [[:alpha:]]+ \d|\D\W\S
	(?i)ORDERS (?i:o)rders (a(?i)a|b)b? a(?i)a|B (?i)[^a] (?i)[X-a] (?i)(?-i)a (?sm)^a.$ \Aa\z \Ga\Z a\b.\Bb?
	\x61\u0062 \x{61} \0141 a{2} (ab){2} a{0}b a| () a} ] \- é|a \h|a`)

// refused are valid in Java, and must be refused as unsupported.
var refused = strings.Fields(`(?x)a#b (?iu)\u212a (?U)\w [^a[b]] [^a&&b] (?i)\p{Lower} \p{IsLatin} \p{javaLowerCase}
	(a)*\1 \1(a) (^|a){2} a{2}{3} .*(?<=a*) \R a{5000}`)

func generate(r *rand.Rand, depth int) string {
	pick := func(choices string) string {
		fields := strings.Split(choices, " ")
		return fields[r.IntN(len(fields))]
	}
	var b strings.Builder
	for range 1 + r.IntN(3) {
		switch n := r.IntN(20); {
		case n < 6 && depth < 3:
			b.WriteString(pick("( ( ( (?: (?: (?= (?! (?<= (?<! (?> (?i:") + generate(r, depth+1) + ")")
		case n < 8:
			b.WriteString("[")
			for range 1 + r.IntN(4) {
				b.WriteString(pick(`a b A a-b ^ - && && & ] . [a] [^b] [a-z] \w \d \Q-\E \p{Lower} \- _`))
			}
			b.WriteString("]")
		case n < 9:
			b.WriteString(pick(`^ $ \b \B (?i) (?-i) \Q \E \ { } ) * \0 \x6 1`))
		default:
			b.WriteString(pick(`a a a b b . . .* | | A \. \w \1 \1 \2`))
		}
		if r.IntN(3) == 0 {
			b.WriteString(pick("* + ? {2} {1} {0}") + pick("   ? +"))
		}
	}
	return b.String()
}

// askJava returns the line that testdata/Oracle.java prints for each expression.
func askJava(t *testing.T, exprs []string) []string {
	if _, err := exec.LookPath("javac"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("not compared with Java: no JDK is installed")
	}
	suffix := "\t" + strings.Join(names, "\t") + "\n"
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	java := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "testdata/Oracle.java")
	java.Stdin = strings.NewReader(strings.Join(exprs, suffix) + suffix)
	java.Stderr = t.Output()
	out, err := java.Output()
	answers := strings.Fields(string(out))
	if err != nil || len(answers) != len(exprs) {
		t.Fatalf("%d answers to %d expressions: %v", len(answers), len(exprs), err)
	}
	return answers
}

func answer(expr string) (string, error) {
	f, err := Compile(expr)
	if errors.Is(err, ErrInvalid) {
		return "invalid", nil
	}
	if err != nil {
		return "", err
	}
	bits := []byte(strings.Repeat("0", len(names)))
	for i, name := range names {
		matched, err := f.Match(name)
		if err != nil {
			return "", err
		}
		if matched {
			bits[i] = '1'
		}
	}
	return string(bits), nil
}

func TestAgreesWithJavaOrRefuses(t *testing.T) {
	t.Parallel()
	exprs := append(append([]string{}, evaluable...), refused...)
	r := rand.New(rand.NewPCG(1, 2))
	for range *generated {
		exprs = append(exprs, generate(r, 0))
	}
	matching := 0
	for i, want := range askJava(t, exprs) {
		if strings.Contains(want, "!") {
			continue
		}
		got, err := answer(exprs[i])
		switch {
		case i < len(evaluable) && (err != nil || want == "invalid"):
			t.Errorf("%s: %v; Java says %s", exprs[i], err, want)
		case i >= len(evaluable) && i < len(evaluable)+len(refused) && (!errors.Is(err, ErrUnsupported) || want == "invalid"):
			t.Errorf("%s was not refused: %v; Java says %s", exprs[i], err, want)
		case err == nil && got != want:
			t.Errorf("%s:\n got %s\nJava %s", exprs[i], got, want)
		case strings.Contains(got, "1"):
			matching++
		}
	}
	if matching < len(exprs)/5 {
		t.Errorf("only %d of %d expressions matched any name, which proves little", matching, len(exprs))
	}
}
