/*
cg_statelog.c -- the player's state at the start of every frame, as CSV.
SPDX-License-Identifier: GPL-2.0-or-later

A row holds the keys that this frame obeys, and the state before it obeys them.
The same rows go to either of two readers:

- a file, between the console commands "statelog [NAME]" and "stopstatelog";
- an agent, if $STATELOG_AGENT is a folder with the named pipes "rows" and "keys". After each
  row the game waits for the line "KEYS [COMMAND]": the keys to hold in the next frame, a bit
  for each entry of keyCommands, and a console command to run first. It exits when the agent
  is gone.

This needs the C library, so it builds as a shared library and not as a QVM.
*/

#include "cg_local.h"

#include <errno.h>
#include <unistd.h>

#define HEADER "time,in_forward,in_back,in_left,in_right,in_jump,in_crouch,in_fire,x,y,z," \
	"velocity,acceleration,velocity_side,velocity_z,pitch,yaw,on_ground,health,ammo\n"
#define MEAN_FRAMES 5	// acceleration is the mean of this many changes of velocity

enum { FORWARD, BACK, LEFT, RIGHT, JUMP, CROUCH, FIRE, NUM_KEYS };
static const char *keyCommands[NUM_KEYS] = {
	"forward", "back", "moveleft", "moveright", "moveup", "movedown", "attack"
};

typedef struct {
	FILE	*out;
	int		rows, startTime;
} reader_t;

static reader_t	file, agent;
static FILE		*fromAgent;
static int		agentKeys;

// Whole hundredths: full speed is one value in every direction, and zero has no sign.
static int Hundredths( float value ) {
	return lrint( value * 100.0 );
}

static qboolean Held( int key ) {
	int bound = trap_Key_GetKey( va( "+%s", keyCommands[key] ) );

	return agentKeys >> key & 1 || ( bound >= 0 && trap_Key_IsDown( bound ) && !trap_Key_GetCatcher() );
}

// The columns of two opposite keys. They cancel in the move, so only the keys tell both from none.
static const char *KeyPair( int move, int positive, int negative ) {
	if ( Held( positive ) && Held( negative ) ) {
		return "1,1";
	}
	return move > 0 ? "1,0" : move < 0 ? "0,1" : "0,0";
}

// Every column but the time.
static void FormatState( const playerState_t *ps, char *text, int size ) {
	static int	recent[MEAN_FRAMES], oldest;
	vec3_t		heading = { 0, ps->viewangles[YAW], 0 }, forward, right;
	usercmd_t	cmd;
	int			velocity;

	trap_GetUserCmd( trap_GetCurrentCmdNumber(), &cmd );
	AngleVectors( heading, forward, right, NULL );
	velocity = Hundredths( DotProduct( ps->velocity, forward ) );
	snprintf( text, size, "%s,%s,%s,%i,%.2f,%.2f,%.2f,%.2f,%.3f,%.2f,%.2f,%.2f,%.2f,%i,%i,%i",
		KeyPair( cmd.forwardmove, FORWARD, BACK ), KeyPair( -cmd.rightmove, LEFT, RIGHT ),
		KeyPair( cmd.upmove, JUMP, CROUCH ), ( cmd.buttons & BUTTON_ATTACK ) != 0,
		Hundredths( ps->origin[0] ) / 100.0, Hundredths( ps->origin[1] ) / 100.0,
		Hundredths( ps->origin[2] ) / 100.0,
		velocity / 100.0, ( velocity - recent[oldest] ) / ( 100.0 * MEAN_FRAMES ),
		Hundredths( DotProduct( ps->velocity, right ) ) / 100.0, Hundredths( ps->velocity[2] ) / 100.0,
		Hundredths( ps->viewangles[PITCH] ) / 100.0, Hundredths( ps->viewangles[YAW] ) / 100.0,
		ps->groundEntityNum != ENTITYNUM_NONE, ps->stats[STAT_HEALTH], ps->ammo[ps->weapon] );
	recent[oldest] = velocity;
	oldest = ( oldest + 1 ) % MEAN_FRAMES;
}

// One write a row, so that a killed game leaves only whole rows.
static qboolean WriteRow( reader_t *reader, int time, const char *state ) {
	if ( !reader->rows++ ) {
		reader->startTime = time;
		fputs( HEADER, reader->out );
	}
	fprintf( reader->out, "%.3f,%s\n", ( time - reader->startTime ) / 1000.0, state );
	return !fflush( reader->out );
}

static void ServeAgent( int time, const char *state ) {
	char	line[MAX_STRING_CHARS], *command;
	int		key, keys;

	if ( !WriteRow( &agent, time, state ) || !fgets( line, sizeof( line ), fromAgent ) ) {
		_exit( 0 );
	}
	keys = strtol( line, &command, 10 );
	if ( *command == ' ' ) {
		trap_SendConsoleCommand( command );
	}
	// Held keys are pressed anew. The engine weighs an older press by the wall clock, and after
	// some pauses rounds it down to 126/127, so that a run would depend on the machine's load.
	for ( key = 0; key < NUM_KEYS; key++ ) {
		if ( agentKeys >> key & 1 ) {
			trap_SendConsoleCommand( va( "-%s\n", keyCommands[key] ) );
		}
		if ( keys >> key & 1 ) {
			trap_SendConsoleCommand( va( "+%s\n", keyCommands[key] ) );
		}
	}
	agentKeys = keys;
}

void CG_StateLogInit( void ) {
	const char *folder = getenv( "STATELOG_AGENT" );

	if ( folder ) {
		fromAgent = fopen( va( "%s/keys", folder ), "r" );
		agent.out = fopen( va( "%s/rows", folder ), "w" );
		if ( !fromAgent || !agent.out ) {
			_exit( 1 );
		}
	}
}

// Call this before prediction moves the player.
void CG_StateLogFrame( void ) {
	static int			lastTime;
	const playerState_t	*ps = &cg.predictedPlayerState;
	char				state[MAX_STRING_CHARS];

	if ( !cg.validPPS || ps->commandTime == lastTime ) {
		return;		// not begun, or paused
	}
	lastTime = ps->commandTime;
	FormatState( ps, state, sizeof( state ) );
	if ( file.out && !WriteRow( &file, lastTime, state ) ) {
		CG_Printf( S_COLOR_RED "Cannot write the log: %s.\n", strerror( errno ) );
		CG_StopStateLog_f();
	}
	if ( agent.out ) {
		ServeAgent( lastTime, state );
	}
}

void CG_StateLog_f( void ) {
	char name[MAX_STRING_CHARS], *ending;

	if ( file.out ) {
		CG_Printf( "Already logging. End that log first: \\stopstatelog\n" );
		return;
	}
	Q_strncpyz( name, trap_Argc() > 1 ? CG_Argv( 1 ) : "statelog", sizeof( name ) );
	ending = strrchr( name, '.' );
	if ( !ending || Q_stricmp( ending, ".csv" ) ) {
		Q_strcat( name, sizeof( name ), ".csv" );
	}
	file.out = fopen( name, "wx" );		// a recording cannot be made again: never overwrite
	file.rows = 0;
	if ( file.out ) {
		CG_Printf( "Logging to %s. To end it: \\stopstatelog\n", name );
	} else {
		CG_Printf( S_COLOR_RED "Cannot create %s: %s. Give another name: \\statelog NAME\n",
			name, strerror( errno ) );
	}
}

void CG_StopStateLog_f( void ) {
	if ( file.out ) {
		fclose( file.out );
		file.out = NULL;
		CG_Printf( "The log has ended, after %i frames.\n", file.rows );
	}
}
